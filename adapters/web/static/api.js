// Calls to the API. Addresses are relative to the page, so they hold under any prefix.

import { sessionKey, signOut } from "./session.js";

export class ApiError extends Error {
  constructor(status, { error, field }) {
    super(error);
    Object.assign(this, { status, field });
  }
}

export function query(parameters) {
  const text = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

export async function send(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  if (sessionKey()) headers.Authorization = `Bearer ${sessionKey()}`;
  const request = { method, headers, body: body && JSON.stringify(body), signal: AbortSignal.timeout(60_000) };
  const response = await fetch(`api/${path}`, request).catch(() => {
    throw new ApiError(0, { error: "The server does not answer." });
  });
  if (response.status === 401) await signOut();
  if (response.status === 204) return null;
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw new ApiError(response.status, answer?.error ? answer : { error: `The server answered ${response.status}.` });
}

export const get = (path, parameters = {}) => send("GET", path + query(parameters));
export const seriesPath = (id) => `schedules/${encodeURIComponent(id)}`;
