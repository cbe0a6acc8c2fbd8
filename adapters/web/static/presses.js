// Makes a double click do one thing, whatever has come under the pointer since its first half.

const DOUBLE_MS = 500;
const NEAR_PX = 24;
const CONTROLS = "a, button";

let last = null; // the latest click that was let through
let control = null;

/** The button or link that was pressed last. */
export const pressed = () => control;

const isNear = (event) => Math.hypot(event.clientX - last.x, event.clientY - last.y) < NEAR_PX;

// Not every touch screen counts taps in `detail`, and a key press has neither a count nor a place.
function isRepeat(event, target) {
  if (event.detail > 1) return true;
  if (!last || event.timeStamp - last.at > DOUBLE_MS) return false;
  return event.detail ? isNear(event) : target === control;
}

export function guardPresses() {
  addEventListener("click", (event) => {
    const target = event.target.closest(CONTROLS);
    if (!target) return;
    if (target.ariaBusy || isRepeat(event, target)) {
      event.preventDefault();
      event.stopPropagation();
    } else {
      control = target;
      last = { at: event.timeStamp, x: event.clientX, y: event.clientY };
    }
  }, true);
  addEventListener("pointermove", (event) => {
    if (last && !isNear(event)) last = null;
  });
  addEventListener("keydown", (event) => {
    if (!["Enter", " "].includes(event.key)) last = null;
    if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) event.preventDefault();
  });
}
