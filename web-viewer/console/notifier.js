// Shows desktop notifications, and says whether this browser can.

import { make } from "../dom.js";
import { addressOf, go } from "./router.js";
import { button } from "./widgets.js";

export class Notifier {
  /** Says whether notifications are on, or has the button that asks for the permission. */
  element = make("span", { className: "muted" });

  constructor() {
    this.#showPermission();
  }

  /**
   * @param {string} path The view that a click opens. Several tabs show only one notification for it.
   * @param {string} title
   * @param {string} body
   */
  notify(path, title, body) {
    if (!("Notification" in window) || Notification.permission !== "granted") return undefined;
    const showFailure = () =>
      (this.element.textContent = "This browser could not show a notification");
    try {
      const options = { body, tag: path, requireInteraction: true };
      const notification = new Notification(title, options);
      notification.onerror = showFailure;
      notification.onclick = () => {
        focus();
        go(addressOf(path));
      };
      return notification;
    } catch {
      // Chrome on Android shows notifications only from a service worker.
      showFailure();
      return undefined;
    }
  }

  #showPermission() {
    const ask = () => Notification.requestPermission().then(() => this.#showPermission());
    this.element.replaceChildren(describePermission() ?? button("Turn on notifications", ask));
  }
}

/** Returns nothing if the person has yet to be asked. */
function describePermission() {
  if (!isSecureContext) return "Notifications need HTTPS or localhost";
  if (!("Notification" in window)) return "This browser has no notifications";
  if (Notification.permission === "denied") return "This browser blocks notifications";
  return Notification.permission === "granted" ? "Notifications are on" : undefined;
}
