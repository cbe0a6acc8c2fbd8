// Asks for the store's status on a timer of its own, so that a slow page is never taken for a lost server.

import { request } from "./api.js";
import { setNow, stopNow } from "./format.js";

const EVERY_MS = 2000;
const SILENT_MS = 3000; // with no answer for this long, the page says so, and goes on waiting
const GIVE_UP_MS = 20_000;

/** The last `status` that came, and while none comes, the `failure`. */
export const connection = { status: null, failure: null };

let watcher, timer, asking;

/** `onChange` is called after each answer or failure, and `onReturn` when an answer ends a failure. */
export function watchConnection(callbacks) {
  watcher = callbacks;
  document.addEventListener("visibilitychange", () => document.hidden || checkConnection());
  checkConnection();
}

function fail(message) {
  connection.failure = message;
  stopNow();
  watcher.onChange();
}

/** Asks now. A question that is on its way may be older than a write, so one more follows it. */
export function checkConnection() {
  if (asking) return void (asking.again = true);
  clearTimeout(timer);
  asking = {};
  ask().finally(() => {
    timer = setTimeout(() => document.hidden || checkConnection(), asking.again ? 0 : EVERY_MS);
    asking = null;
  });
}

async function ask() {
  const silence = setTimeout(fail, SILENT_MS, "The server does not answer.");
  try {
    connection.status = await request("GET", "status", { signal: AbortSignal.timeout(GIVE_UP_MS) });
  } catch (error) {
    return fail(error.message);
  } finally {
    clearTimeout(silence);
  }
  if (connection.failure) watcher.onReturn();
  connection.failure = null;
  setNow(connection.status.now);
  watcher.onChange();
}
