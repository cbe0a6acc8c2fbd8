// Chooses the page for the address, and keeps it fresh.
//
// A page is a function of its context that returns { load, render }. Pages ask again on a timer rather
// than follow events: that sees other processes' changes, and costs the same however busy the store is.

import { query } from "./api.js";
import { h, patch } from "./dom.js";
import { count, setNow } from "./format.js";
import { formPage } from "./pages/form.js";
import { inboxPage } from "./pages/inbox.js";
import { overviewPage } from "./pages/overview.js";
import { schedulesPage } from "./pages/schedules.js";
import { seriesPage } from "./pages/series.js";
import { sessionKey, signIn, signOut, takeToken } from "./session.js";
import { empty, toast } from "./widgets.js";

const REFRESH_MS = 2000;
const REST_FACTOR = 20; // a slow answer, such as a search of a large store, is asked for less often
const THEMES = ["", "light", "dark"];
const ROUTES = [
  [/^\/?$/, "Overview", overviewPage],
  [/^\/schedules$/, "Schedules", schedulesPage],
  [/^\/new$/, "Schedules", formPage],
  [/^\/schedules\/([^/]+)\/edit$/, "Schedules", formPage],
  [/^\/schedules\/([^/]+)$/, "Schedules", seriesPage],
  [/^\/inbox$/, "Inbox", inboxPage],
];

const main = document.querySelector("main");
let current, status, timer;

async function navigate() {
  const token = takeToken();
  if (token) await signIn(token).catch((error) => toast(error.message, true));
  const [path, search] = location.hash.slice(1).split("?");
  const [pattern, section, make] = ROUTES.find(([each]) => each.test(path)) ?? ROUTES[0];
  const params = new URLSearchParams(search);
  const trail = params.get("after")?.split(",") ?? [];
  const href = (changes) => `#${path}${query({ ...Object.fromEntries(params), ...changes })}`;
  const id = pattern.exec(path)?.[1];
  const context = { id: id && decodeURIComponent(id), params, trail, after: trail.at(-1), href, act, navigate };
  const moved = current && current.path !== path;
  const turned = current && current.after !== context.after;
  current = { path, section, after: context.after, page: make(context), fresh: moved, turned };
  await refresh();
}

async function refresh() {
  clearTimeout(timer);
  const view = current;
  const round = (view.round = {});
  const started = performance.now();
  let data, failure;
  try {
    data = await view.page.load();
    status = data.status;
    setNow(status.now);
  } catch (error) {
    failure = error;
  }
  if (view !== current || view.round !== round) return;
  view.missing = failure?.status === 404 && failure.message;
  view.failure = !view.missing && failure?.message;
  view.data = data ?? view.data;
  draw();
  const rest = Math.min(Math.max(REFRESH_MS, REST_FACTOR * (performance.now() - started)), 30_000);
  timer = setTimeout(() => document.hidden || refresh(), failure ? REFRESH_MS : rest);
}

function draw() {
  const view = current;
  if (!view || !(view.data || view.missing || view.failure)) return;
  patch(document.getElementById("top"), masthead());
  const notice = view.failure ? `${view.failure} What is shown may be out of date. Trying again…` : status?.problem;
  const box = document.getElementById("notice");
  if (box.textContent !== (notice ?? "")) box.textContent = notice ?? "";
  if (view.fresh) main.replaceChildren();
  if (view.missing) patch(main, h(".card", empty(view.missing, h("a", { href: "#/schedules" }, "Back to the schedules"))));
  else if (view.data) patch(main, view.page.render(view.data));
  document.title = `${main.querySelector("h1")?.textContent ?? view.section} · wakeful`;
  if (view.fresh) main.focus({ preventScroll: true });
  if (view.fresh || view.turned) scrollTo(0, 0);
  view.fresh = view.turned = false;
}

/** Makes a change, says how it went, and shows the result at once. */
async function act(change, done) {
  const ok = await change.then(() => true, (error) => toast(error.message, true));
  if (ok) toast(done);
  refresh();
  return ok;
}

function masthead() {
  const waiting = Object.values(status?.inbox ?? {}).reduce((sum, each) => sum + each, 0);
  const link = (name, href, extra) => h("a", { href, "aria-current": name === current.section && "page" }, name, extra);
  const theme = document.documentElement.dataset.theme;
  return h(".masthead",
    h("a.brand", { href: "#/" }, "wakeful"),
    h("nav", { "aria-label": "Sections" },
      link("Overview", "#/"),
      link("Schedules", "#/schedules"),
      link("Inbox", "#/inbox", waiting > 0 && h(status.inbox.alert ? "span.count.bad" : "span.count", count(waiting, 10_000)))),
    h(".tools",
      h("button.quiet", { onclick: () => setTheme(THEMES[(THEMES.indexOf(theme) + 1) % 3]) }, `Theme: ${theme || "auto"}`),
      sessionKey() && h("button.quiet", { onclick: signOut }, "Sign out")));
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem("wakeful theme", theme);
  draw();
}

setTheme(localStorage.getItem("wakeful theme") ?? "");
document.getElementById("skip").onclick = () => main.focus();
document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea")) return;
  event.preventDefault();
  search.focus();
});
addEventListener("hashchange", navigate);
setInterval(() => document.hidden || draw(), 1000);
navigate();
