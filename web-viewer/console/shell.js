// What surrounds every view: who is signed in, the tabs, the server's health and the inbox.

import { make, setText } from "../dom.js";
import { explain } from "./api.js";
import { dateTime } from "./format.js";
import { Inbox } from "./inbox.js";
import { addressOf, currentAddress, rememberScroll, restoreScroll } from "./router.js";
import { findRoute, tabsFor } from "./views.js";
import { button } from "./widgets.js";

/**
 * @typedef {object} SignIn
 * @property {import("./api.js").Api} api
 * @property {import("./updates.js").Updates} updates
 * @property {AbortSignal} signal
 * @property {() => void} signOut
 */

export class Shell {
  #health = make("span", { id: "health", role: "status" });
  #warning = make("p", { id: "warning", className: "notice warn", role: "alert" });
  #tabs = make("nav", { ariaLabel: "Console" });
  #view = make("div", { id: "view", tabIndex: -1 });
  #signIn;
  #inbox;
  #title = "";
  /** @type {{ path: string, identity: string, view: View, left: AbortController } | undefined} */
  #shown;
  /** @type {Promise<void> | undefined} The loading of the results for the address's query. */
  #loading;
  /** @type {Set<import("./api.js").Refused>} The refusals of requests that wait to be sent again. */
  #rateLimits = new Set();

  /**
   * @param {HTMLElement} root
   * @param {SignIn} signIn
   */
  constructor(root, signIn) {
    const { api, updates, signal, signOut } = signIn;
    this.#signIn = signIn;
    this.#inbox = new Inbox(api, signal);
    const logo = make("img", { src: "assets/logo.svg", alt: "", width: 26, height: 26 });
    const header = make(
      "header",
      { className: "bar" },
      make("a", { className: "brand", href: addressOf("") }, logo, "Glovebox"),
      this.#tabs,
      this.#health,
      describeIdentity(updates.identity),
      button("Sign out", () => signOut()),
    );
    root.replaceChildren(header, make("main", {}, this.#warning, this.#inbox.element, this.#view));

    /** @param {MouseEvent} event */
    const onClick = ({ target }) =>
      target instanceof Element && target.closest("a") && rememberScroll();
    root.addEventListener("click", onClick, { signal, capture: true });
    addEventListener("hashchange", (event) => this.#navigate(event), { signal });
    signal.addEventListener("abort", () => this.#shown?.left.abort());
    updates.follow(signal, () => this.#update());
  }

  /**
   * @param {import("./api.js").Refused} refusal
   * @param {Promise<unknown>} until
   */
  async showRateLimit(refusal, until) {
    this.#rateLimits.add(refusal);
    this.#showHealth();
    await Promise.allSettled([until]);
    this.#rateLimits.delete(refusal);
    this.#showHealth();
  }

  #update() {
    const { updates } = this.#signIn;
    // A new policy can change what the key may do, and so what the view offers.
    if (this.#shown?.identity !== JSON.stringify(updates.identity)) this.#showAddress();
    this.#inbox.update(updates);
    this.#showHealth();
    this.#showTitle();
  }

  /** @param {HashChangeEvent} event */
  #navigate({ oldURL, newURL }) {
    if (this.#showAddress()) this.#moveToView();
    if (oldURL !== newURL) restoreScroll(this.#loading);
  }

  /** Returns whether it has replaced the view, and not only changed its query. */
  #showAddress() {
    const { api, updates } = this.#signIn;
    const { path, query } = currentAddress();
    const identity = JSON.stringify(updates.identity);
    if (this.#shown?.path === path && this.#shown.identity === identity) {
      this.#loading = this.#shown.view.showQuery?.(query);
      return false;
    }
    this.#shown?.left.abort();
    const left = new AbortController();
    const route = findRoute(path, updates.identity);
    /** @param {string} title */
    const setTitle = (title) => {
      this.#title = title;
      this.#showTitle();
    };
    setTitle(route.title);
    const view = route.create({
      api: api.forView(left.signal),
      updates,
      identity: updates.identity,
      signal: left.signal,
      id: route.id,
      setTitle,
    });
    this.#shown = { path, identity, view, left };
    this.#view.replaceChildren(view.element);
    this.#loading = view.showQuery?.(query);
    this.#showTabs(route.parent ?? route.path);
    const hasInbox = updates.identity.scopes.some((scope) =>
      ["sessions", "approve"].includes(scope),
    );
    this.#inbox.showWhenEmpty(route.path === "" && hasInbox);
    return true;
  }

  /** Starts a screen reader and the keyboard at the new view, as loading a page would. */
  #moveToView() {
    this.#view.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  /** @param {string} current */
  #showTabs(current) {
    const links = tabsFor(this.#signIn.updates.identity).map(({ path, title }) =>
      make("a", { href: addressOf(path), ariaCurrent: path === current ? "page" : null }, title),
    );
    this.#tabs.replaceChildren(...links);
  }

  #showTitle() {
    const count = this.#inbox.count > 0 ? `(${this.#inbox.count}) ` : "";
    document.title = `${count}${this.#title} · Glovebox`;
  }

  #showHealth() {
    const { tone, label, detail = "" } = this.#assessHealth();
    this.#health.className = `pill ${tone}`;
    setText(this.#health, label);
    setText(this.#warning, detail);
  }

  /** @returns {{ tone: string, label: string, detail?: string }} */
  #assessHealth() {
    const { status, trouble, silentNodes } = this.#signIn.updates;
    const [rateLimit] = this.#rateLimits;
    if (rateLimit) {
      const detail = `${explain(rateLimit)} The console waits, and then tries again.`;
      return { tone: "warn", label: "Rate limited", detail };
    }
    if (trouble) return { tone: "bad", ...trouble };
    if (!status) return { tone: "", label: "Connecting" };
    if (silentNodes.length > 0) {
      const detail = `No answer from node ${silentNodes.join(", ")}. Sessions and requests for a person there may be missing or out of date.`;
      return { tone: "warn", label: "Node silent", detail };
    }
    if (status.draining) return { tone: "warn", label: "Shutting down" };
    return { tone: "good", label: "Healthy" };
  }
}

/** @param {Identity} identity */
function describeIdentity({ id, name, tenant, is_admin, expires_at }) {
  const expiry = expires_at && `, until ${dateTime(expires_at)}`;
  return make(
    "p",
    { id: "identity" },
    make("strong", {}, make("bdi", {}, is_admin ? "Administrator" : name || id)),
    make("span", {}, `Tenant ${tenant}`, expiry),
  );
}
