// Sends the form.

import { newKey, send, seriesPath } from "../../api.js";
import { ask, title } from "../../widgets.js";
import { same } from "./controls.js";

const isKeyUsed = (error) => error.field === "Idempotency-Key";
const post = (body, key) => send("POST", "schedules?if_exists=refuse", body, { key });

export function update(series, body) {
  if (series.broken) return send("PUT", seriesPath(series.id), body);
  return Object.keys(body).length ? send("PATCH", seriesPath(series.id), body) : series;
}

/**
 * Makes one series however often it is called, since a form has one idempotency key. `attempts` holds that `key` and the
 * `bodies` that were sent with it and got no answer, and `keep` stores them. Resolves to nothing if the user backs out.
 */
export async function create(body, attempts, keep) {
  const unanswered = attempts.bodies;
  attempts.key ??= newKey();
  attempts.bodies = [...unanswered.filter((each) => !same(each, body)), body];
  keep();
  try {
    return await post(body, attempts.key);
  } catch (error) {
    if (!error.inDoubt) attempts.bodies = unanswered;
    if (!isKeyUsed(error)) throw error;
    return await replaceEarlier(body, attempts);
  } finally {
    keep();
  }
}

/** The form was changed after an attempt that did arrive. Sending that one again tells which series it made. */
async function replaceEarlier(body, attempts) {
  let made;
  for (const earlier of attempts.bodies) made ??= await post(earlier, attempts.key).catch((error) => (isKeyUsed(error) ? null : Promise.reject(error)));
  const replacing = made && await ask({
    question: "Your earlier Create did arrive",
    detail: `It made “${title(made)}”, without the changes since. For a second series beside it, go back and press Create again.`,
    action: "Save the changes to it",
  });
  if (replacing) return send("PUT", seriesPath(made.id), body);
  Object.assign(attempts, { key: null, bodies: [] });
  if (!made) throw new Error("An earlier Create did arrive. Look for its series in the list, or press Create again for a second one.");
}
