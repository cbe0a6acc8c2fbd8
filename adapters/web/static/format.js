// Times, spans and amounts as people read them. "Now" is the server's, whatever this machine's clock says.

let offset = 0;

export const setNow = (time) => (offset = Date.parse(time) - Date.now());
export const now = () => Date.now() + offset;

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
  return seconds > 0 ? `in ${span(seconds)}` : `${span(-seconds)} ago`;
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
  const options = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", timeZoneName: "short" };
  if (date.getSeconds()) options.second = "2-digit";
  if (date.getFullYear() !== new Date(now()).getFullYear()) options.year = "numeric";
  try {
    return formatted(date, { ...options, timeZone });
  } catch {
    return formatted(date, options);
  }
}

export function dollars(usd) {
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  return `$${usd.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: usd < 0.01 ? 4 : 2 })}`;
}

/** A count that the server stops at `most`. */
export const count = (number, most = Infinity) => number.toLocaleString("en-US") + (number >= most ? "+" : "");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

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
