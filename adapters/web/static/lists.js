// Lists that the server filters and pages. Their filters live in the address.

import { get } from "./api.js";
import { h } from "./dom.js";

const TYPING_MS = 250;

/** One page of a list. A page that has become empty gives way to the one before, and a refused filter is a `refusal`. */
export async function listed(page, path, parameters) {
  try {
    const list = await get(path, { ...parameters, after: page.after });
    if (!list.items.length && page.after) page.replace({ after: page.trail.slice(0, -1).join(",") });
    return list;
  } catch (error) {
    if (error.status !== 422) throw error;
    return { items: [], next: null, refusal: error.message };
  }
}

const filter = (text, control) => h("label.filter", h("span", text), control);

/** `choices` are pairs of a value and its text. A value that only the address has is offered too, since it is in force. */
export function choiceFilter(page, name, text, choices) {
  const current = page.params.get(name) ?? "";
  const offered = choices.some(([value]) => value === current) ? choices : [...choices, [current, current]];
  const onchange = ({ target }) => page.replace({ [name]: target.value, after: "" });
  return filter(text, h("select", { onchange, "aria-label": text },
    offered.map(([value, shown]) => h("option", { value, selected: value === current }, shown))));
}

const typing = new Map(); // a timer for each filter

export function textFilter(page, name, text, attributes) {
  const oninput = ({ target }) => {
    // By then another filter may have changed. The input's latest handler knows that, and this one does not.
    const apply = () => target.isConnected && target.onchange({ target });
    clearTimeout(typing.get(name));
    typing.set(name, setTimeout(apply, TYPING_MS));
  };
  const onchange = ({ target }) => {
    clearTimeout(typing.get(name));
    if (target.value.trim() !== (page.params.get(name) ?? "")) page.replace({ [name]: target.value.trim(), after: "" });
  };
  return filter(text, h("input", { value: page.params.get(name), maxlength: 200, oninput, onchange, ...attributes }));
}
