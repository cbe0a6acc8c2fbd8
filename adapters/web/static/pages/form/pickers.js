// Pickers for a field's text. Each has an `element`, says whether it `fits` a text exactly, can `show` one, and gives its `text`.

import { h } from "../../dom.js";
import { input, rowList, select } from "./controls.js";

const SECONDS = { d: 86400, h: 3600, m: 60, s: 1 };
const HOLIDAYS = "holidays:";
const DATES = { min: "1970-01-01", max: "2999-12-31" };

/** Whether an input of this type would keep the text. It drops a 30 February, or 24:00. */
const holds = (type, text) => !text || Object.assign(h("input", { type }), { value: text }).value !== "";

export function momentPicker() {
  const element = input("datetime-local", "Date and time", { min: `${DATES.min}T00:00`, max: `${DATES.max}T23:59` });
  return {
    element,
    fits: (text) => /^(\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d)?)?$/.test(text) && holds("datetime-local", text),
    show(text) {
      element.step = /T.{5}:(?!00)/.test(text) ? 1 : 60;
      element.value = text;
    },
    text: () => element.value,
  };
}

export function periodPicker() {
  const number = input("number", "How many", { min: 1 });
  const unit = select({ "aria-label": "Unit" }, [["s", "seconds"], ["m", "minutes"], ["h", "hours"], ["d", "days"]]);
  return {
    element: h(".in-line", "Every", number, unit),
    fits: (text) => /^([1-9]\d{0,8}[dhms])*$/.test(text),
    show(text) {
      const parts = [...text.matchAll(/(\d+)(\w)/g)];
      const seconds = parts.reduce((sum, [, count, name]) => sum + count * SECONDS[name], 0);
      unit.value = Object.keys(SECONDS).findLast((name) => text.includes(name)) ?? "h";
      number.value = seconds / SECONDS[unit.value] || "";
    },
    text: () => number.value && number.valueAsNumber + unit.value,
  };
}

export function hoursPicker() {
  const ends = [input("time", "From"), input("time", "To")];
  const requireBoth = () => ends.forEach((end) => (end.required = ends.some(({ value }) => value)));
  return {
    element: h(".in-line", { oninput: requireBoth }, ends[0], "to", ends[1]),
    fits: (text) => /^((\d\d:\d\d)?-(\d\d:\d\d)?)?$/.test(text) && text.split("-").every((end) => holds("time", end)),
    show(text) {
      ends.forEach((end, index) => (end.value = text.split("-")[index] ?? ""));
      requireBoth();
    },
    text: () => (ends.some(({ value }) => value) ? ends.map(({ value }) => value).join("-") : ""),
  };
}

export function datesPicker() {
  const entries = (text) => text.split(",").map((entry) => entry.trim()).filter(Boolean);
  const areDates = (ends) => ends.length <= 2 && ends.every((end) => holds("date", end));
  const list = rowList({
    noun: "skipped date",
    adders: { "Add dates": "", "Add public holidays": HOLIDAYS },
    make: (entry) => (entry.startsWith(HOLIDAYS) ? holidaysRow(entry) : datesRow(entry)),
  });
  return {
    element: list.element,
    fits: (text) => entries(text).every((entry) => entry.startsWith(HOLIDAYS) || areDates(entry.split(".."))),
    show: (text) => list.show(entries(text)),
    text: () => list.rows().map((row) => row.text()).filter(Boolean).join(", "),
  };
}

function datesRow(entry) {
  const [first, last] = [input("date", "Date", DATES), input("date", "Last date, if several", DATES)];
  const requireFirst = () => (first.required = Boolean(last.value));
  [first.value, last.value = ""] = entry.split("..");
  requireFirst();
  return {
    element: h(".in-line.dates", { oninput: requireFirst }, first, "to", last),
    text: () => first.value + (last.value && `..${last.value}`),
  };
}

function holidaysRow(entry) {
  const place = input("text", "Public holidays in", { placeholder: "US or DE-BY", value: entry.slice(HOLIDAYS.length) });
  return { element: h("label.in-line", "Public holidays in", place), text: () => place.value.trim() && HOLIDAYS + place.value.trim() };
}
