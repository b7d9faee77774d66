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
  history.replaceState({ signOuts: signOuts() }, "", isForgotten ? location.pathname : null);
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
