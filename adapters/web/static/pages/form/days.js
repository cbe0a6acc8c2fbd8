// The pickers of days and times, for those who would rather not write a cron. `rules.js` turns what they hold into one.

import { h } from "../../dom.js";
import { input, rowList, select, toggles } from "./controls.js";
import { LAST, WEEKDAYS } from "./rules.js";

const NAMES = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const MONTHLY = [["dates", "dates"], ["weekday", "a day of the week"], ["first working day", "the first working day"], ["last working day", "the last working day"]];

export function daysPicker() {
  const every = input("number", "How many", { min: 1, required: true });
  const unit = select({ "aria-label": "Unit" }, [["day", "day"], ["week", "week"], ["month", "month"]]);
  const weekdays = toggles("Days of the week", WEEKDAYS.map((day, index) => [day, NAMES[index].slice(0, 3), NAMES[index]]));
  const monthly = select({ "aria-label": "Which days of the month" }, MONTHLY);
  const dates = toggles("Dates of the month", [...Array.from({ length: 31 }, (_, index) => [index + 1, `${index + 1}`]), [LAST, "Last", "Last day"]]);
  const nth = select({ "aria-label": "Which of them" }, [[1, "first"], [2, "second"], [3, "third"], [4, "fourth"], [LAST, "last"]]);
  const weekday = select({ "aria-label": "Day of the week" }, WEEKDAYS.map((day, index) => [day, NAMES[index]]));
  const times = rowList({
    noun: "time",
    least: 1,
    adders: { "Add a time": "" },
    make: (value) => ({ element: input("time", "Time of day", { value, required: true }) }),
  });
  const inMonth = h(".in-line", "On", monthly);
  const oneWeekday = h(".in-line", "The", nth, weekday);
  const shortMonths = h("small", "A month that has no such date is passed over. Last is the last day of every month.");
  const workingDays = h("small", "Working days are Monday to Friday, less any skipped dates.");
  let asCalendar;

  function showWhatApplies() {
    const kind = unit.value === "month" ? monthly.value : "";
    for (const option of unit.options) option.text = option.value + (every.valueAsNumber === 1 ? "" : "s");
    weekdays.element.hidden = unit.value !== "week";
    inMonth.hidden = !kind;
    dates.element.hidden = kind !== "dates";
    shortMonths.hidden = kind !== "dates" || !dates.value().some((date) => date > 28);
    oneWeekday.hidden = kind !== "weekday";
    workingDays.hidden = !kind.endsWith("working day");
  }

  return {
    element: h(".days", { oninput: showWhatApplies },
      h(".in-line", "Every", every, unit), weekdays.element, inMonth, dates.element, shortMonths, oneWeekday, workingDays,
      h(".times-of-day", h("span", "At"), times.element)),
    state: () => ({
      unit: unit.value,
      every: Number(every.value),
      weekdays: weekdays.value(),
      monthly: monthly.value,
      dates: dates.value(),
      nth: Number(nth.value),
      weekday: weekday.value,
      times: times.rows().map(({ element }) => element.value),
      asCalendar,
    }),
    show(days) {
      ({ every: every.value, unit: unit.value, monthly: monthly.value, nth: nth.value, weekday: weekday.value, asCalendar } = days);
      weekdays.show(days.weekdays);
      dates.show(days.dates);
      times.show(days.times);
      showWhatApplies();
    },
  };
}
