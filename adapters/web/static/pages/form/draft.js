// What was typed into a form and not yet saved.

import { sessionKey } from "../../session.js";

/**
 * A draft outlives its tab, since a new sign-in link opens another, and signing out removes it.
 * Where the host signs people in, we are not told when they leave, so it ends with its tab.
 */
export function draftOf(name) {
  const signedIn = Boolean(sessionKey());
  const storage = signedIn ? localStorage : sessionStorage;
  const key = `wakeful ${location.pathname} draft ${name}`;
  let mine = storage.getItem(key);
  return {
    found: JSON.parse(mine),
    /** It is not, if the storage is full or another tab has put its own there. */
    isKept: () => storage.getItem(key) === mine,
    keep(draft) {
      mine = JSON.stringify(draft);
      if (signedIn && !sessionKey()) return; // signed out in another tab
      try {
        storage.setItem(key, mine);
      } catch {
        storage.removeItem(key);
      }
    },
    clear() {
      if (this.isKept()) storage.removeItem(key);
      mine = null;
    },
  };
}
