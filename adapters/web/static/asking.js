// A small form in a dialog. The server does the checking, and its refusal goes beside the field that it names.

import { h } from "./dom.js";
import { button, dialog } from "./widgets.js";

function controlOf({ name, type = "text", value, choices, placeholder, required, hint }) {
  const id = `ask-${name}`;
  const attributes = { id, name, required, "aria-describedby": `${hint ? `${id}-hint ` : ""}${id}-error` };
  if (choices) return h("select", attributes, Object.entries(choices).map(([each, text]) => h("option", { value: each, selected: each === value }, text)));
  if (type === "textarea") return h("textarea", { ...attributes, placeholder, rows: 4 }, value);
  return h("input", { ...attributes, type, value, placeholder, autocomplete: "off" });
}

function fieldOf(field) {
  const control = controlOf(field);
  const error = h("p.error", { id: `${control.id}-error`, role: "alert" });
  const hint = field.hint && h("small", { id: `${control.id}-hint` }, field.hint);
  return { name: field.name, control, error, element: h(".field", h("label", { for: control.id }, field.label), control, hint, error) };
}

/**
 * Each field is { name, label } with any of value, type, choices, placeholder, required and hint.
 * `submit` gets the texts that are not empty, by name. Resolves to its answer, or to nothing if the user went back.
 */
export function askFor({ name, detail, fields, action, submit }) {
  const built = fields.map(fieldOf);
  const problem = h("p.error", { role: "alert" });
  const go = h("button.primary", action);

  function show({ field, message }) {
    const named = built.find((each) => each.name === field);
    for (const each of built) {
      each.error.textContent = each === named ? message.replace(`${field}: `, "") : "";
      each.control.ariaInvalid = each === named;
    }
    problem.textContent = named ? "" : message;
    named?.control.focus();
  }

  return dialog(name, (close) => {
    async function onsubmit(event) {
      event.preventDefault();
      const texts = built.map((each) => [each.name, each.control.value.trim()]).filter(([, text]) => text);
      go.ariaBusy = true;
      try {
        close(await submit(Object.fromEntries(texts)));
      } catch (error) {
        show(error);
      }
      go.ariaBusy = null;
    }
    return h("form.asking", { onsubmit },
      detail && h("p.muted", detail),
      built.map((each) => each.element),
      problem,
      h(".actions", button("Go back", () => close()), go));
  });
}
