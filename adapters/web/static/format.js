// Times, spans and amounts as people read them. "Now" is the server's, whatever this machine's clock says.

let offset = 0;
let stoppedAt = null;

export const now = () => stoppedAt ?? Date.now() + offset;

export function setNow(time) {
  offset = Date.parse(time) - Date.now();
  stoppedAt = null;
}

/** While the server is silent, nothing counts up or down. */
export const stopNow = () => (stoppedAt = now());

export function span(seconds) {
  const whole = Math.round(seconds);
  const units = [[Math.floor(whole / 86400), "d"], [Math.floor(whole / 3600) % 24, "h"], [Math.floor(whole / 60) % 60, "m"], [whole % 60, "s"]];
  const first = units.findIndex(([count]) => count);
  if (first < 0) return `${Math.max(Math.round(seconds * 1000), 0)} ms`;
  return units.slice(first, first + 2).filter(([count]) => count).map((part) => part.join("")).join(" ");
}

export function relative(time) {
  const seconds = (Date.parse(time) - now()) / 1000;
  if (Math.abs(seconds) < 1) return "now";
  const length = span(Math.abs(seconds) < 600 ? Math.abs(seconds) : 60 * Math.round(Math.abs(seconds) / 60));
  return seconds > 0 ? `in ${length}` : `${length} ago`;
}

const formats = new Map();

export function formatted(time, options) {
  const key = JSON.stringify(options);
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options }));
  return formats.get(key).format(new Date(time));
}

/** With its zone, which is the browser's unless one that it knows is given. */
export function absolute(time, timeZone) {
  const date = new Date(time);
  const options = { weekday: "short", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", timeZoneName: "short" };
  if (date.getSeconds()) options.second = "2-digit";
  if (date.getFullYear() !== new Date(now()).getFullYear()) options.year = "numeric";
  try {
    return formatted(date, { ...options, timeZone });
  } catch {
    return formatted(date, options);
  }
}

const withDigits = (usd, most) => `$${usd.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: most })}`;

/** What was spent: cents, or more digits where cents would hide something. */
export function dollars(usd) {
  if (usd === null) return "unknown";
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  return withDigits(usd, usd < 1 ? 4 : 2);
}

/** An amount that someone chose, such as a ceiling, with every digit. */
export const exactDollars = (usd) => withDigits(usd, 9);

/** What was spent, where `unmetered` calls had no known cost. */
export const spentDollars = (usd, unmetered) => (!unmetered ? dollars(usd) : usd ? `${dollars(usd)} + unknown` : "unknown");

/** A ledger counts only today's calls of unknown cost, so runs that add up to nothing are not called free. */
export const reportedDollars = ({ usd, runs }, unmetered) => (runs && !usd && !unmetered ? "no cost reported" : spentDollars(usd, unmetered));

/** A count that the server stops at `most`. */
export const count = (number, most = Infinity) => number.toLocaleString("en-US") + (number >= most ? "+" : "");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const amount = (unit, number) => (unit === "usd" ? exactDollars(number) : plural(number, unit.slice(0, -1)));
export const budgetText = (budget) => Object.entries(budget).map((limit) => amount(...limit)).join(", ") || "no limit";
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

/** The start of a text, without the marks of Markdown's headings, emphasis and tables. */
export const excerpt = (text, length) =>
  text.slice(0, length).replace(/^#+ |\*\*|^[|:\- ]+$/gm, "").replace(/\n\s*\n/g, "\n");

const LABELS = { tz: "Time zone", cwd: "Folder", at: "Once at" };
export const label = (field) => LABELS[field] ?? words(field);

/** A schedule's field as text that the server reads back to the same value. */
export function fieldText(name, value) {
  if (value === undefined) return "";
  if (name.endsWith("_budget")) {
    const plain = (amount) => amount.toLocaleString("en-US", { useGrouping: false, maximumFractionDigits: 9 });
    return Object.entries(value).map(([unit, amount]) => `${unit}=${plain(amount)}`).join(", ") || "unlimited";
  }
  if (name === "allow") return value.join(", ") || "read";
  if (["report", "skip_dates"].includes(name) && Array.isArray(value)) return value.join(", ");
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}
