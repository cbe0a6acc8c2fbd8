// The overview's two charts: the next 24 hours, and spend by day.

import { h } from "../dom.js";
import { absolute, count, dollars, formatted, plural, reportedDollars } from "../format.js";
import { empty, seriesLink } from "../widgets.js";

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
const DAYS_SHOWN = 14;

const stopsAll = ({ kind, scope }) => kind === "hold" || scope === "store";

export function timelineChart({ status, timeline: rows, due_by_hour: due }) {
  if (!rows.length) return h("p.note", "No run is expected in the next 24 hours.");
  const start = Date.parse(status.now);
  const at = (time) => ({ left: `${(Math.max(new Date(time) - start, 0) / DAY) * 100}%` });
  const firstHour = new Date(start).setMinutes(60, 0, 0);
  const hours = Array.from({ length: 23 }, (_, index) => firstHour + index * HOUR).filter((time) => new Date(time).getHours() % 3 === 0);
  const track = (label, marks) => h(".track", { role: "img", "aria-label": label }, hours.map((time) => h("b", { style: at(time) })), marks);
  const total = due.reduce((sum, each) => sum + each, 0);
  const most = Math.max(...due);
  return h(".timeline",
    rows.map((row) => h(".lane", { "data-key": row.series_id },
      seriesLink(row.series_id, row.name),
      track(row.description, row.times.map((time) =>
        h(row.dense ? "i.dense" : "i", { style: at(time), title: row.dense ? row.description : absolute(time) }))))),
    total > rows.length && !status.troubles.some(stopsAll) && h(".lane",
      h("span.muted", "Next runs of all series"),
      track(`${count(total)} or more series run in the next 24 hours`, due.map((number, index) => number > 0 &&
        h("u", { style: { ...at(start + index * HOUR), height: `${15 + (75 * number) / most}%` }, title: `${count(number, 1000)} next due in this hour` })))),
    h(".lane.axis", h("small", Intl.DateTimeFormat().resolvedOptions().timeZone), h("div", hours.map((time) => h("span", { style: at(time) }, formatted(time, { hour: "2-digit", minute: "2-digit" }))))));
}

/** Oldest first. */
function daysOf({ status, budget }) {
  return Array.from({ length: DAYS_SHOWN }, (_, index) => {
    const isToday = index === DAYS_SHOWN - 1;
    const date = new Date(Date.parse(status.now) - (DAYS_SHOWN - 1 - index) * DAY).toISOString().slice(0, 10);
    const { usd, runs } = budget.days[date] ?? { usd: 0, runs: 0 };
    const name = isToday ? "Today" : formatted(date, { weekday: "short", month: "short", day: "numeric", timeZone: "UTC" });
    const spent = reportedDollars({ usd, runs }, isToday && budget.unmetered_today);
    return { date, usd, name, text: `${name}: ${spent}, ${plural(runs, "run")}` };
  });
}

/** Each bar is a radio button, so a tap or an arrow key chooses the day that is spelled out. */
export function spendChart(page) {
  let chosen;
  const onchange = ({ target }) => {
    chosen = target.value;
    page.draw();
  };
  return (data) => {
    const days = daysOf(data);
    const most = Math.max(...days.map(({ usd }) => usd));
    if (!most) return empty("No spend reported", "Costs appear here once your agent calls ", h("code", "wake.spend"), ".");
    const shown = days.find(({ date }) => date === chosen) ?? days.at(-1);
    const total = days.reduce((sum, { usd }) => sum + usd, 0);
    return h(".chart",
      h("p.reading", shown.text),
      h(".bars", { role: "radiogroup", "aria-label": "Day" }, days.map((day) => h("label", { title: day.text, "data-key": day.date },
        h("input", { type: "radio", name: "day", value: day.date, checked: day === shown, "aria-label": day.text, onchange }),
        h("i", { style: { height: `${(day.usd / most) * 100}%` } })))),
      h("p.muted", h("span", days[0].name), h("span", `${dollars(total)} in all`), h("span", "Today")));
  };
}
