// Trades the token for a sign-in. The sign-in page carries this file inline, so it imports nothing.

const STORED = `wakeful ${location.pathname}`;

export const sessionKey = () => localStorage.getItem(STORED);

/** The token of a sign-in link, which is taken out of the address bar and the tab's history. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token !== null) history.replaceState(null, "", location.pathname);
  return token;
}

export async function signIn(token) {
  const typed = token.trim();
  const headers = { Authorization: `Bearer ${typed}` };
  const response = /^[!-~]+$/.test(typed) && (await fetch("session", { method: "POST", headers }));
  if (!response?.ok) throw new Error("That is not this server's token. It makes a new one at each start unless WAKEFUL_TOKEN is set.");
  localStorage.setItem(STORED, (await response.json()).key);
}

export async function signOut() {
  localStorage.removeItem(STORED);
  if ((await fetch("session", { method: "DELETE" })).ok) location.reload();
}

const form = document.getElementById("sign-in");
if (form) {
  const problem = document.getElementById("problem");
  const enter = (token) => signIn(token).then(() => location.reload(), (error) => (problem.textContent = error.message));
  const follow = () => {
    const token = takeToken();
    if (token) enter(token);
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    enter(form.elements.token.value);
  };
  document.documentElement.dataset.theme = localStorage.getItem("wakeful theme") ?? "";
  addEventListener("hashchange", follow);
  follow();
}
