// A run's log, which grows in place so that the reader's scroll and selection stay.

import { h } from "../dom.js";
import { absolute, formatted } from "../format.js";
import { button, card } from "../widgets.js";

const MOST_LINES = 12_000; // more than the store keeps of one log
const SLACK_PX = 8;

export class Log {
  /** The cursor of the last line that is shown. */
  after = null;

  #lines = h("ol");
  #box = h(".log", { tabindex: 0, role: "group", "aria-label": "Lines of the log" }, this.#lines);
  #state = h("span");
  #toEnd = button("Go to the end", () => (this.#box.scrollTop = this.#box.scrollHeight), ".quiet");
  #following = true;
  #scrolledTo = 0;

  element = card("Log", [this.#toEnd, this.#state], this.#box);

  constructor() {
    this.#toEnd.hidden = true;
    this.#box.onscroll = () => this.#noticeScroll();
    new ResizeObserver(() => this.#follow()).observe(this.#lines);
  }

  /** Takes the answer to a request for the lines `after` a cursor, unless another answer has overtaken it. */
  add(after, { run, lines, next }) {
    if (after !== this.after) return;
    this.#noticeScroll();
    if (after === null) this.#lines.replaceChildren();
    this.#lines.append(...lines.map(line));
    const shown = this.#lines.childElementCount;
    // A log that has been followed for long is read afresh, which leaves out what the store has dropped.
    this.after = this.#following && shown > MOST_LINES ? null : next;
    this.#box.hidden = !shown;
    if (run.outcome === "running") this.#state.textContent = shown ? "Live" : "Nothing has been logged yet";
    else this.#state.textContent = shown ? "" : "Nothing was logged";
  }

  /** Call before the page is drawn. If that changes what is above the lines that are being read, they stay where they are. */
  holdStill() {
    const top = () => this.#box.getBoundingClientRect().top;
    const before = top();
    if (!this.#following && before < innerHeight) queueMicrotask(() => top() === before || scrollBy(0, top() - before));
  }

  /** Scrolling up leaves the end, and reaching the end follows it again. */
  #noticeScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.#box;
    if (scrollHeight - scrollTop - clientHeight < SLACK_PX) this.#following = true;
    else if (scrollTop < this.#scrolledTo) this.#following = false;
    this.#scrolledTo = scrollTop;
    this.#toEnd.hidden = this.#following;
  }

  #follow() {
    this.#noticeScroll();
    if (!this.#following) return;
    this.#box.scrollTop = this.#box.scrollHeight;
    this.#scrolledTo = this.#box.scrollTop;
  }
}

function line({ at, text }) {
  const time = formatted(at, { hour: "2-digit", minute: "2-digit", second: "2-digit" });
  return h("li", h("time", { datetime: at, title: absolute(at) }, time), h("span.lines", text));
}
