// The small parts of which the pickers are made.

import { h } from "../../dom.js";
import { button } from "../../widgets.js";

export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
export const input = (type, name, attributes = {}) => h("input", { type, "aria-label": name, ...attributes });
export const select = (attributes, choices) => h("select", attributes, choices.map(([value, text]) => h("option", { value }, text)));
export const shownInputs = (element) => [...element.querySelectorAll("input, select, textarea")].filter((each) => !each.closest("[hidden]"));

/** Tells the form of a change that was not typed. */
const edited = (element) => element.dispatchEvent(new Event("input", { bubbles: true }));

/** Checkboxes that look like keys. Each choice is a value, its text, and its name in full. */
export function toggles(name, choices) {
  const boxes = choices.map(([, text, inFull = text]) => input("checkbox", inFull));
  const element = h(".toggles", { role: "group", "aria-label": name }, choices.map(([, text], index) => h("label", boxes[index], text)));
  const requireOne = () => boxes[0].setCustomValidity(boxes.some((box) => box.checked) ? "" : "Choose at least one day.");
  element.oninput = requireOne;
  return {
    element,
    value: () => choices.filter((_, index) => boxes[index].checked).map(([value]) => value),
    show(values) {
      choices.forEach(([value], index) => (boxes[index].checked = values.includes(value)));
      requireOne();
    },
  };
}

/**
 * Rows that can be added and removed. `make(value)` gives a row, which has an `element`.
 * `adders` has, for the text of each button, the value with which its row starts.
 */
export function rowList({ noun, least = 0, make, adders, onresize = () => {} }) {
  let rows = [];
  const list = h(".row-list");
  const buttons = Object.entries(adders).map(([text, value]) => button(text, () => {
    resize([...rows, removable(value)]);
    shownInputs(rows.at(-1).element)[0].focus();
    edited(list);
  }, ".quiet.add"));

  function removable(value) {
    const row = make(value);
    const remove = button("×", () => {
      resize(rows.filter((other) => other.row !== row));
      buttons[0].focus();
      edited(list);
    }, ".quiet.remove");
    return { row, remove, element: h(".removable", row.element, remove) };
  }

  function resize(wanted) {
    rows = wanted;
    rows.forEach(({ remove }, index) => Object.assign(remove, { hidden: rows.length <= least, ariaLabel: `Remove ${noun} ${index + 1}` }));
    list.replaceChildren(...rows.map(({ element }) => element));
    onresize(rows.map(({ row }) => row));
  }

  return {
    element: h(".addable", list, h(".in-line", buttons)),
    rows: () => rows.map(({ row }) => row),
    show: (values) => resize(values.map(removable)),
  };
}
