// An open session, as a card with its thumbnail.

import { make } from "../dom.js";
import { presenceBadges, stateBadge } from "./badges.js";
import { dateTime, isolationName } from "./format.js";
import { addressOf } from "./router.js";
import { actionsFor, openViewer } from "./session-actions.js";
import { Thumbnail } from "./thumbnail.js";
import { button, replaceButtons } from "./widgets.js";

/**
 * @param {ViewContext} context
 * @param {LiveSession} first
 * @returns {import("./widgets.js").Row<LiveSession>}
 */
export function sessionCard(context, first) {
  const { id } = first;
  const name = first.name || id;
  const removed = new AbortController();
  const thumbnail = new Thumbnail(context.api, id, removed.signal);
  const badges = make("span", { className: "badges" });
  const cover = button("", () => openViewer(context.api, id), {
    className: "cover",
    title: `Open the viewer of ${name}`,
    ariaLabel: `Open the viewer of ${name}`,
  });
  cover.append(thumbnail.element);
  const link = make("a", { href: addressOf(`sessions/${id}`) }, make("bdi", {}, name));
  const facts = `${isolationName(first.isolation)} · ${dateTime(first.created_at)}`;
  const tools = make("div", { className: "tools" });
  const words = make("div", {}, make("h3", {}, link), make("p", {}, facts));
  const element = make(
    "li",
    { className: "card" },
    make("div", { className: "picture" }, cover, badges),
    make("div", { className: "about" }, words, tools),
  );

  /** @type {LiveSession | undefined} */
  let shown;
  /** @param {LiveSession} session */
  function update(session) {
    if (session === shown) return;
    if (session.state !== shown?.state) {
      const buttons = actionsFor(context, session, name).map(({ label, icon, run }) =>
        button("", run, { className: "plain", icon, title: label, ariaLabel: label }),
      );
      replaceButtons(tools, buttons);
    }
    if (session.revision !== shown?.revision) thumbnail.refresh(session);
    const paused = session.state === "paused" ? [stateBadge(session)] : [];
    badges.replaceChildren(...paused, ...presenceBadges(session));
    element.classList.toggle("asking", Boolean(session.presence?.human_requested));
    shown = session;
  }
  return { element, update, dispose: () => removed.abort() };
}
