// Signs in and out. The key is kept for this tab alone.

import { byId, hideToast, onSubmit } from "../dom.js";
import { Api, Refused, explain } from "./api.js";
import { checkAddress, forgetAddresses } from "./router.js";
import { Shell } from "./shell.js";
import { Updates } from "./updates.js";

const STORED_KEY = "glovebox-key";
const RETRY_MS = 2000;

const WRONG_KEY = "That is not one of this server's API keys.";
const NOT_A_KEY = "That is a token for one session. The console needs an API key.";

/** Aborting it stops everything that runs for the present key. */
let signedIn = new AbortController();

/** @param {"sign-in" | "waiting" | "console"} shown */
function show(shown) {
  for (const id of ["sign-in", "waiting", "console"]) byId(id).hidden = id !== shown;
}

/** @param {string} [problem] */
function signOut(problem = "") {
  signedIn.abort();
  // The address of a link that has not been shown yet is kept for the next try.
  if (byId("console").hasChildNodes()) forgetAddresses();
  byId("console").replaceChildren();
  // A viewer in a frame stores its unsent note as it goes, so this comes after its removal.
  const isTenants = (/** @type {string} */ name) =>
    name === STORED_KEY || name.startsWith("glovebox-viewer-");
  Object.keys(sessionStorage)
    .filter(isTenants)
    .forEach((name) => sessionStorage.removeItem(name));
  hideToast();
  document.title = "Glovebox";
  byId("sign-in-problem").textContent = problem;
  show("sign-in");
  byId("key").focus();
}

/** @param {string} key */
async function signIn(key) {
  if (!/^[!-~]+$/.test(key)) return signOut(WRONG_KEY);
  signedIn.abort();
  signedIn = new AbortController();
  const { signal } = signedIn;
  sessionStorage.setItem(STORED_KEY, key);

  /** @type {Shell | undefined} */
  let shell;
  /** @type {import("./api.js").Hooks} */
  const hooks = {
    // Only a key that the server knows is refused by a rule, whose detail then says why.
    onUnauthorized: (refusal) => signOut(refusal.rule ? explain(refusal) : WRONG_KEY),
    onRateLimited: (refusal, until) =>
      shell ? shell.showRateLimit(refusal, until) : showWaiting(refusal),
  };
  const api = new Api(key, hooks, signal);
  const identity = await identify(api);
  if (!identity) return signOut(NOT_A_KEY);
  const updates = new Updates(api, identity, signal, signOut);
  show("console");
  shell = new Shell(byId("console"), { api, updates, signal, signOut });
}

/**
 * Asks whose the key is, for as long as it takes. A server that is busy or down says nothing
 * against the key, so the key is kept.
 *
 * @param {Api} api
 * @returns {Promise<Identity | undefined>}
 */
async function identify(api) {
  for (;;) {
    try {
      return await api.get("whoami");
    } catch (error) {
      if (error instanceof Refused && error.status === 403) return undefined;
      showWaiting(error);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

/** @param {unknown} error */
function showWaiting(error) {
  byId("waiting-reason").textContent = `${explain(error)} The console keeps trying.`;
  show("waiting");
}

/** The URL that the server prints for CDP clients signs in too, and must not stay in the history. */
function takeKeyFromAddress() {
  // URLSearchParams would read a key's plus signs as spaces.
  const key = new URLSearchParams(location.search.replaceAll("+", "%2B")).get("token");
  if (key === null) return null;
  history.replaceState(null, "", location.pathname + location.hash);
  return key;
}

onSubmit("sign-in-form", () => {
  const field = byId("key", HTMLInputElement);
  const key = field.value.trim();
  field.value = "";
  byId("sign-in-problem").textContent = "";
  signIn(key);
});
byId("stop-waiting").onclick = () => signOut();
// Back must not show an earlier tenant's address on the sign-in page either.
addEventListener("popstate", checkAddress);
// A page that Back restores from the browser's cache may be from before a sign-out.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

const key = takeKeyFromAddress() ?? sessionStorage.getItem(STORED_KEY);
checkAddress();
if (key) signIn(key);
else signOut();
