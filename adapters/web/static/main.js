// Chooses the page for the address, and keeps it fresh.
//
// A page is a function of its context (see `contextOf`) that returns { load, render, every }. `render` gets
// what `load` gave, and the store's status. Pages ask again on a timer, `every` ms, rather than follow
// events: that sees other processes' changes, and costs the same however busy the store is.

import { dropReads, onRefused, query } from "./api.js";
import { checkConnection, connection, watchConnection } from "./connection.js";
import { h, patch } from "./dom.js";
import { focusMark, refocus } from "./focus.js";
import { SECTIONS, drawFrame } from "./frame.js";
import { guardPresses, pressed } from "./presses.js";
import { ROUTES } from "./routes.js";
import { endSession, onSessionChange, sessionKey, signIn, signOut, takeToken } from "./session.js";
import { ask, empty, toast } from "./widgets.js";

const REFRESH_MS = 2000;
const REST_FACTOR = 20; // a slow answer, such as a search of a large store, is asked for less often
const LONGEST_REST_MS = 30_000;
const SLOW_MS = 5000; // a page that has waited this long for its answer is dimmed
const TOP = { scroll: 0, focus: null };
const LEAVING = { question: "Leave this page?", detail: "What you have typed is not saved.", action: "Leave", decline: "Stay" };

const main = document.querySelector("main");
const places = new Map(); // the scroll and focus with which each address was left
let current, timer, closed;

function contextOf(view, id, search) {
  const params = new URLSearchParams(search);
  const trail = params.get("after")?.split(",") ?? [];
  const href = (changes) => `#${view.path}${query({ ...Object.fromEntries(params), ...changes })}`;
  return {
    id: id && decodeURIComponent(id.replace(/%(?![0-9a-f]{2})/gi, "%25")),
    params,
    trail,
    after: trail.at(-1),
    href,
    act,
    changed,
    draw,
    refresh,
    navigate,
    /** Changes the address's parameters, with no new step for Back. */
    replace(changes) {
      history.replaceState(null, "", href(changes));
      return navigate();
    },
    /** While `isUnsaved()`, leaving or reloading the page asks first. */
    guard: (isUnsaved) => (view.isUnsaved = isUnsaved),
  };
}

async function takeSignInLink() {
  const token = takeToken();
  if (token) await signIn(token).catch((error) => toast(error.message, { failed: true }));
}

async function navigate() {
  const [path, search] = location.hash.slice(1).split("?");
  const [pattern, section, make] = ROUTES.find(([each]) => each.test(path)) ?? ROUTES[0];
  const view = { hash: location.hash, path, section };
  const context = contextOf(view, pattern.exec(path)?.[1], search);
  const visited = history.state?.visited; // so this is Back or Forward
  history.replaceState({ visited: true }, "");
  if (current?.drawn) places.set(current.hash, { scroll: scrollY, focus: focusMark() });
  if (current) {
    view.moved = current.moved || current.path !== path;
    view.place = (visited && places.get(view.hash)) || ((view.moved || current.after !== context.after) && TOP);
  }
  dropReads();
  current = Object.assign(view, { after: context.after, page: make(context) });
  main.classList.add("loading");
  await refresh();
}

async function followAddress() {
  const left = current;
  await takeSignInLink();
  const { hash } = location;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (!left?.isUnsaved?.()) return navigate();
  if (hash === left.hash) return;
  if (await ask(LEAVING)) navigate();
  else if (location.hash === hash) history.pushState({ visited: true }, "", left.hash);
}

async function refresh() {
  clearTimeout(timer);
  const view = current;
  const round = (view.round = { started: performance.now() });
  let data, failure;
  try {
    data = await view.page.load();
  } catch (error) {
    failure = error;
  }
  if (view !== current || view.round !== round) return;
  view.round = null;
  view.refusal = [404, 422].includes(failure?.status) && failure.message;
  view.failure = !view.refusal && failure?.message;
  if (!failure) Object.assign(view, { data, loaded: true });
  const rest = Math.max(view.page.every ?? REFRESH_MS, Math.min(REST_FACTOR * (performance.now() - round.started), LONGEST_REST_MS));
  timer = setTimeout(() => document.hidden || refresh(), failure ? REFRESH_MS : rest);
  draw();
}

function content(view) {
  if (view.refusal) return h(".card", h("h1.unseen", view.section), empty(view.refusal, h("a", { href: `#/${SECTIONS[view.section]}` }, `Back to the ${view.section.toLowerCase()}`)));
  return view.loaded && connection.status && view.page.render(view.data, connection.status);
}

function draw() {
  const view = current;
  if (!view || closed) return;
  const failure = connection.failure || view.failure;
  drawFrame({ section: view.section, status: connection.status, failure, onSignOut: () => close(signOut), redraw: draw });
  const children = content(view);
  main.classList.toggle("loading", !children || performance.now() - view.round?.started > SLOW_MS);
  if (!children) return view.moved && failure && main.replaceChildren();
  const focus = focusMark();
  if (view.moved) main.replaceChildren();
  patch(main, children);
  document.title = `${main.querySelector("h1")?.textContent ?? view.section} · wakeful`;
  if (view.moved || view.place?.focus) refocus(view.place.focus);
  else if (focus && !focusMark()) refocus(focus);
  if (view.place) scrollTo(0, view.place.scroll);
  Object.assign(view, { drawn: true, moved: false, place: null });
}

/** Says what was done, and shows the result at once. */
function changed(text, { undo, failed } = {}) {
  toast(text, { failed, undo: undo && (() => act(undo, "Undone.")) });
  checkConnection();
  refresh();
}

/**
 * Calls `change`, while the control that was pressed is busy, and resolves to whether it worked.
 * `done` is what to say then, or a function of the answer that gives it. `undo` is a function of the answer.
 */
async function act(change, done, { undo } = {}) {
  const control = pressed();
  control?.setAttribute("aria-busy", "true");
  try {
    const answer = await change();
    changed(typeof done === "function" ? done(answer) : done, { undo: undo && (() => undo(answer)) });
    return true;
  } catch (error) {
    changed(error.message, { failed: true });
    return false;
  } finally {
    control?.removeAttribute("aria-busy");
  }
}

/** Takes every trace of the store off the screen, ends the sign-in, and gives way to the sign-in page. */
async function close(end) {
  if (closed) return;
  closed = true;
  document.title = "wakeful";
  document.body.replaceChildren();
  if (await end()) return location.reload();
  document.body.append(h("main", empty("This browser is signed out", "The server could not be told, so a copy of its key would still work. Changing the token ends every key.")));
}

history.scrollRestoration = "manual";
guardPresses();
onRefused((reason) => close(() => endSession(reason)));
onSessionChange(() => sessionKey() || close(() => true));
document.getElementById("skip").onclick = () => main.focus();
document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});
addEventListener("hashchange", followAddress);
addEventListener("beforeunload", (event) => !closed && current?.isUnsaved?.() && event.preventDefault());
setInterval(() => document.hidden || draw(), 1000);
takeSignInLink().then(() => {
  watchConnection({ onChange: draw, onReturn: refresh });
  navigate();
});
