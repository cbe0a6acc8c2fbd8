// Calls to the API. Addresses are relative to the page, so they hold under any prefix.

import { bearer, sessionKey } from "./session.js";

const PATIENCE_MS = 60_000;

export class ApiError extends Error {
  constructor(status, { error, field }) {
    super(error);
    Object.assign(this, { status, field });
  }

  /** Whether a write may have been carried out all the same. */
  get inDoubt() {
    return this.status === 0 || this.status >= 500;
  }
}

export function query(parameters) {
  const text = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

let refused;

/** Calls back, with the server's reason, when this browser's sign-in no longer holds. */
export const onRefused = (callback) => (refused = callback);

/** `body` is an object, or JSON text whose numbers must arrive as they were typed. */
export async function request(method, path, { body, headers, signal = AbortSignal.timeout(PATIENCE_MS) } = {}) {
  const key = sessionKey();
  const response = await fetch(`api/${path}`, {
    method,
    headers: { "Content-Type": "application/json", ...bearer(key), ...headers },
    body: typeof body === "object" ? JSON.stringify(body) : body,
    signal,
  }).catch(() => {
    throw new ApiError(0, { error: "The server does not answer." });
  });
  if (response.status === 204) return null;
  const answer = await response.json().catch(() => undefined);
  if (response.ok && answer !== undefined) return answer;
  if (response.ok) throw new ApiError(0, { error: "The server's answer was cut short." });
  if (response.status === 401 && key === sessionKey()) refused(answer?.reason ?? "Your sign-in has ended.");
  throw new ApiError(response.status, answer?.error ? answer : { error: `The server answered ${response.status}.` });
}

let reads = new AbortController();

/** A browser has few connections to one server, so the reads of a page that was left must not keep them. */
export function dropReads() {
  reads.abort();
  reads = new AbortController();
}

const reading = () => AbortSignal.any([reads.signal, AbortSignal.timeout(PATIENCE_MS)]);

export const get = (path, parameters = {}) => request("GET", path + query(parameters), { signal: reading() });

/** A POST that changes nothing, such as a preview. */
export const dryRun = (path, body) => request("POST", path, { body, signal: reading() });

// Not `randomUUID`, which a page served over plain HTTP lacks.
export const newKey = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");

const unanswered = new Map(); // the idempotency key of each write whose result is not known

/** A write. Sent again before any write has had an answer, it has the same key, and the server does it once. */
export async function send(method, path, body, { key } = {}) {
  const write = JSON.stringify([method, path, body]);
  unanswered.set(write, key ?? unanswered.get(write) ?? newKey());
  try {
    const answer = await request(method, path, { body, headers: { "Idempotency-Key": unanswered.get(write) } });
    unanswered.clear();
    return answer;
  } catch (error) {
    if (error.inDoubt) error.message += " It may have been done already. Trying again is safe.";
    else unanswered.delete(write);
    throw error;
  }
}

export const seriesPath = (id) => `schedules/${encodeURIComponent(id)}`;
export const runPath = (key) => `runs/${encodeURIComponent(key)}`;
