// The console's addresses, such as `#/sessions?q=shop`. They are in the URL's fragment, so they work
// below any path that a proxy gives the server.

/** Counts this tab's sign-outs. Each entry of its history has the count at which it was shown. */
const STORED_SIGN_OUTS = "glovebox-sign-outs";

const signOuts = () => Number(sessionStorage.getItem(STORED_SIGN_OUTS));

/**
 * @param {string} path such as `sessions/ses_1`
 * @param {Record<string, string> | URLSearchParams} [query]
 */
export function addressOf(path, query = {}) {
  const filled = [...new URLSearchParams(query)].filter(([, value]) => value !== "");
  return filled.length > 0 ? `#/${path}?${new URLSearchParams(filled)}` : `#/${path}`;
}

/** @param {string} address */
export function go(address) {
  // The browser has no event for the address that it already shows, which is then loaded again.
  if (address === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}

/** Marks the present address as shown. One from before a sign-out gives way to the first page. */
export function checkAddress() {
  const isForgotten = history.state !== null && history.state.signOuts !== signOuts();
  if (isForgotten) history.replaceState(null, "", location.pathname);
  history.replaceState({ ...history.state, signOuts: signOuts() }, "");
}

/** A browser restores the position on Back before a list has loaded, when the page is too short. */
export function rememberScroll() {
  history.replaceState({ ...history.state, scrollY }, "");
}

/**
 * Scrolls to where the person was when they left the present address, once its view has loaded.
 *
 * @param {Promise<void> | undefined} loading
 */
export async function restoreScroll(loading) {
  const address = location.hash;
  const top = history.state?.scrollY;
  await loading;
  if (top !== undefined && address === location.hash) scrollTo(0, top);
}

export function currentAddress() {
  checkAddress();
  const [, path = "", query = ""] = location.hash.match(/^#\/?([^?]*)\??(.*)/) ?? [];
  return { path, query: new URLSearchParams(query) };
}

/** Keeps Back from showing one tenant's searches and ids to the next. */
export function forgetAddresses() {
  sessionStorage.setItem(STORED_SIGN_OUTS, `${signOuts() + 1}`);
  history.replaceState(null, "", location.pathname);
}
