// What the pickers of days and times hold, to and from cron expressions and calendar rules.

export const WEEKDAYS = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"];
export const LAST = -1; // as a date of the month, or as which of a month's Fridays

export const EVERY_MORNING = {
  unit: "day", // or "week" or "month"
  every: 1,
  weekdays: WEEKDAYS.slice(0, 5), // of a week
  monthly: "dates", // or "weekday", "first working day" or "last working day"
  dates: [1],
  nth: 1,
  weekday: "MO",
  times: ["09:00"],
  asCalendar: false, // even where a cron would do
};

const MOST_TIMES = 12; // a rule with more is easier to read as text
const WORKING_WEEK = WEEKDAYS.slice(0, 5).join();
const POSITIONS = { "first working day": "1", "last working day": "-1" };
const FREQUENCIES = { day: "DAILY", week: "WEEKLY", month: "MONTHLY" };
const CRON_DAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

const keyOf = (table, value) => Object.keys(table).find((key) => table[key] === value);
const inOrder = (numbers) => [...new Set(numbers)].sort((a, b) => (a === LAST) - (b === LAST) || a - b);
const secondsOf = (start) => Number(/T\d\d:\d\d:(\d\d)/.exec(start)?.[1] ?? 0);

/** The triggers that fire on those days at those times. One rule cannot say 09:00 and 17:30, so there may be several. */
export function rulesOf(days, start) {
  const picksOne = days.unit === "month" && days.monthly in POSITIONS; // BYSETPOS would keep only one of a rule's times
  const groups = Map.groupBy(new Set(days.times.toSorted()), (time) => (picksOne ? time : time.slice(3)));
  return [...groups.values()].map((times) => {
    const hours = times.map((time) => Number(time.slice(0, 2))).join();
    const minute = Number(times[0].slice(3));
    const inCron = !days.asCalendar && days.every === 1 && cronDays(days);
    if (inCron) return { cron: `${minute} ${hours} ${inCron}` };
    const parts = {
      FREQ: FREQUENCIES[days.unit],
      ...(days.every !== 1 && { INTERVAL: days.every }),
      ...calendarDays(days),
      BYHOUR: hours,
      BYMINUTE: minute,
      ...(secondsOf(start) && { BYSECOND: 0 }), // or it would take them from its start
    };
    return { calendar: Object.entries(parts).map(([name, value]) => `${name}=${value}`).join(";") };
  });
}

/** A cron's last three fields. Working days are left to a calendar, which moves them off a skipped date. */
function cronDays({ unit, weekdays, monthly, dates, nth, weekday }) {
  const number = (day) => (WEEKDAYS.indexOf(day) + 1) % 7;
  if (unit === "day") return "* * *";
  if (unit === "week") return `* * ${weekdays.join() === WORKING_WEEK ? "1-5" : weekdays.map(number)}`;
  if (monthly === "weekday") return `* * ${number(weekday)}${nth === LAST ? "L" : `#${nth}`}`;
  return monthly === "dates" && `${dates.map((date) => (date === LAST ? "L" : date))} * *`;
}

function calendarDays({ unit, weekdays, monthly, dates, nth, weekday }) {
  if (unit === "day") return {};
  if (unit === "week") return { BYDAY: weekdays };
  if (monthly === "dates") return { BYMONTHDAY: dates };
  if (monthly === "weekday") return { BYDAY: nth + weekday };
  return { BYDAY: WORKING_WEEK, BYSETPOS: POSITIONS[monthly] };
}

/** What the pickers would hold for a cron or a calendar, or null if they cannot show it exactly. */
export function daysOf({ cron, calendar }, start) {
  const read = cron ? readCron(cron) : calendar && readCalendar(calendar, start);
  if (!read?.days || !read.hours || !read.minutes) return null;
  const twoDigits = (number) => String(number).padStart(2, "0");
  const times = read.hours.flatMap((hour) => read.minutes.map((minute) => `${twoDigits(hour)}:${twoDigits(minute)}`));
  if (times.length > (read.days.monthly in POSITIONS ? 1 : MOST_TIMES)) return null;
  return { ...EVERY_MORNING, ...read.days, times, asCalendar: !cron };
}

/** The numbers of a list such as "1,3-5", or null if it holds anything else or passes its bounds. */
function numbersOf(text, least, most, last) {
  const lists = text.split(",").map((item) => {
    if (item === last) return [LAST];
    const [, from, to = from] = /^(\d+)(?:-(\d+))?$/.exec(item) ?? [];
    return least <= +from && +from <= +to && +to <= most && Array.from({ length: to - from + 1 }, (_, step) => +from + step);
  });
  return lists.every(Boolean) ? inOrder(lists.flat()) : null;
}

const weekly = (named) => ({ unit: "week", weekdays: WEEKDAYS.filter((day) => named.includes(day)) });
const onDates = (dates) => dates && { unit: "month", monthly: "dates", dates };
const onWeekday = (nth, weekday) => ({ unit: "month", monthly: "weekday", nth: Number(nth), weekday });

function readCron(text) {
  const fields = text.trim().toLowerCase().split(/\s+/);
  const [minutes, hours, dates, months, weekdays] = fields;
  if (fields.length !== 5 || months !== "*") return null;
  return { minutes: numbersOf(minutes, 0, 59), hours: numbersOf(hours, 0, 23), days: readCronDays(dates, weekdays) };
}

function readCronDays(dates, weekdays) {
  if (weekdays === "*") return dates === "*" ? { unit: "day" } : onDates(numbersOf(dates, 1, 31, "l"));
  if (dates !== "*") return null;
  const numbered = weekdays.replace(/[a-z]{3}/g, (name) => (CRON_DAYS.includes(name) ? CRON_DAYS.indexOf(name) : name));
  const nameOf = (number) => WEEKDAYS[(Number(number) + 6) % 7];
  const [, day, nth = LAST] = /^([0-7])(?:l|#([1-4]))$/.exec(numbered) ?? [];
  if (day) return onWeekday(nth, nameOf(day));
  const numbers = numbersOf(numbered, 0, 7);
  return numbers && weekly(numbers.map(nameOf));
}

function readCalendar(text, start) {
  const pairs = text.trim().toUpperCase().split(";").map((part) => part.split("="));
  if (pairs.some((pair) => pair.length !== 2)) return null;
  const [, startHour = "0", startMinute = "0"] = /T(\d\d):(\d\d)/.exec(start) ?? [];
  const { FREQ, INTERVAL = "1", WKST = "MO", BYHOUR = startHour, BYMINUTE = startMinute, BYSECOND = secondsOf(start), ...rest } =
    Object.fromEntries(pairs);
  if (WKST !== "MO" || Number(BYSECOND) !== 0 || !/^[1-9]\d*$/.test(INTERVAL)) return null;
  const days = readCalendarDays(keyOf(FREQUENCIES, FREQ), rest);
  return { minutes: numbersOf(BYMINUTE, 0, 59), hours: numbersOf(BYHOUR, 0, 23), days: days && { ...days, every: Number(INTERVAL) } };
}

function readCalendarDays(unit, parts) {
  const named = parts.BYDAY?.split(",");
  const [, nth, weekday] = /^\+?(-1|[1-4])(MO|TU|WE|TH|FR|SA|SU)$/.exec(parts.BYDAY) ?? [];
  const monthly = parts.BYDAY === WORKING_WEEK && keyOf(POSITIONS, parts.BYSETPOS);
  switch ([unit, ...Object.keys(parts).sort()].join(" ")) {
    case "day": return { unit };
    case "week BYDAY": return named.every((day) => WEEKDAYS.includes(day)) && weekly(named);
    case "month BYMONTHDAY": return onDates(numbersOf(parts.BYMONTHDAY, 1, 31, "-1"));
    case "month BYDAY": return nth && onWeekday(nth, weekday);
    case "month BYDAY BYSETPOS": return monthly && { unit, monthly };
    default: return null;
  }
}
