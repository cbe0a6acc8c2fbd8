// Trades the token for a sign-in, and ends one. The sign-in page carries this file inline, so it imports nothing.

const KEY = `wakeful ${location.pathname}`;
const REASON = `${KEY} reason`; // why the last sign-in ended, for the sign-in page in every tab

export const sessionKey = () => localStorage.getItem(KEY);
export const bearer = (key) => (key ? { Authorization: `Bearer ${key}` } : {});

/** Calls back when another tab signs in or out. */
export const onSessionChange = (changed) => addEventListener("storage", ({ key }) => key === KEY && changed());

const tokenIn = (link) => new URLSearchParams(link.split("#")[1]).get("token");

/** The token of a sign-in link, which is taken out of the address bar and the tab's history. */
export function takeToken() {
  const token = tokenIn(location.hash);
  if (token !== null) history.replaceState(null, "", location.pathname);
  return token;
}

/** Takes the token, or the whole link that has it. */
export async function signIn(typed) {
  const token = (tokenIn(typed) ?? typed).trim();
  const response = /^[!-~]+$/.test(token) && (await fetch("session", { method: "POST", headers: bearer(token) }).catch(() => null));
  if (response === null || response.status >= 500) throw new Error("The server does not answer. Try again once it is running.");
  if (!response.ok) throw new Error("That is not this server's token. It makes a new one at each start unless WAKEFUL_TOKEN is set.");
  localStorage.removeItem(REASON);
  localStorage.setItem(KEY, (await response.json()).key);
}

/**
 * Has the server end the key and take its cookie back, and resolves to whether it did. The browser forgets the key either way.
 * What was typed into forms is kept for the next sign-in.
 */
export async function endSession(reason) {
  const request = { method: "DELETE", headers: bearer(sessionKey()), signal: AbortSignal.timeout(5000) };
  const ended = await fetch("session", request).then((response) => response.status < 500, () => false);
  forget(reason);
  return ended;
}

function forget(reason) {
  if (sessionKey()) localStorage.setItem(REASON, reason);
  localStorage.removeItem(KEY);
}

/** Also removes all else that the dashboard has kept in this browser. */
export function signOut() {
  for (const name of Object.keys(localStorage)) if (name.startsWith(`${KEY} `)) localStorage.removeItem(name);
  return endSession("You signed out, in this tab or another.");
}

/** A key that is still here has been refused, and only the server knows why. */
async function whySignedOut() {
  const response = sessionKey() && (await fetch("api/status", { headers: bearer(sessionKey()) }));
  if (response?.status === 401) forget((await response.json()).reason);
  return localStorage.getItem(REASON);
}

const form = document.getElementById("sign-in");
if (form) {
  const problem = document.getElementById("problem");
  const enter = (token) => signIn(token).then(() => location.reload(), (error) => (problem.textContent = error.message));
  const follow = () => {
    const token = takeToken();
    if (token) enter(token);
    return token;
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    enter(form.elements.token.value);
  };
  document.documentElement.dataset.theme = localStorage.getItem("wakeful theme") ?? "";
  addEventListener("hashchange", follow);
  onSessionChange(() => sessionKey() && location.reload());
  if (!follow()) whySignedOut().then((reason) => reason && (document.getElementById("reason").textContent = reason));
}
