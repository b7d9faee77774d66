// One request that waits for approval, whole and as text, beside the page that has sent it.

import { make } from "../dom.js";
import { Refused } from "./api.js";
import { dateTime, revealHidden } from "./format.js";
import { addressOf } from "./router.js";
import { createLink, framedViewerUrl } from "./session-actions.js";
import { Loaded, button, emptyNote, factList, pageHeading, section } from "./widgets.js";

const ENDED = "This request no longer waits. It has been answered or withdrawn, or has expired.";

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function approvalView({ api, updates, identity, signal, id }) {
  const request = new Loaded();
  const livePage = new Loaded();
  const decision = make("div", { className: "stack", role: "status" });
  let hasAnswered = false;

  /**
   * @param {string} tone
   * @param {string} text
   */
  const showOutcome = (tone, text) =>
    decision.replaceChildren(make("p", { className: `notice ${tone}` }, text));

  /** @param {boolean} approve */
  async function answer(approve) {
    await api.post(`approvals/${id}`, { approve });
    hasAnswered = true;
    if (approve) showOutcome("good", "You have approved this request, and it has been released.");
    else showOutcome("warn", "You have refused this request, and it has not been sent.");
  }

  /** @param {Approval} approval */
  function show(approval) {
    const { session_id, expires_at } = approval;
    const buttons = make(
      "div",
      { className: "buttons" },
      button("Refuse", () => answer(false)),
      button("Approve and send", () => answer(true), { className: "primary", icon: "check" }),
    );
    const deadline = `Without an answer, it is denied at ${dateTime(expires_at)}.`;
    decision.replaceChildren(
      make("div", { className: "heading" }, make("p", {}, deadline), buttons),
    );
    if (session_id && identity.scopes.includes("sessions")) {
      livePage.load(() => createLink(api, session_id, "view"), viewerFrame);
    } else {
      const why = session_id ? "This key may not watch sessions." : "Code has sent this request.";
      livePage.element.replaceChildren(emptyNote(why));
    }
    return describe(approval, identity);
  }

  /** @returns {Promise<Approval | null>} */
  const read = () =>
    api.get(`approvals/${id}`).catch((error) => {
      if (error instanceof Refused && error.status === 404) return null;
      throw error;
    });
  request.load(read, (approval) => {
    if (approval) return show(approval);
    columns.remove();
    showOutcome("warn", ENDED);
    return [];
  });

  let wasWaiting = false;
  updates.follow(signal, () => {
    const isWaiting = updates.approvalIds.includes(id);
    if (wasWaiting && !isWaiting && !hasAnswered) showOutcome("warn", ENDED);
    wasWaiting = isWaiting;
  });
  const columns = make(
    "div",
    { id: "approval" },
    request.element,
    section("The live page", livePage.element),
  );
  const heading = pageHeading("A request needs approval");
  return { element: make("div", { className: "stack" }, heading, decision, columns) };
}

/** @param {string} link */
const viewerFrame = (link) =>
  make("iframe", {
    className: "card",
    title: "The session's page, which a misled agent may have changed",
    src: framedViewerUrl(link),
    allow: "autoplay",
  });

/**
 * @param {Approval} approval
 * @param {Identity} identity
 */
function describe(approval, identity) {
  const { session_id, run_id, method, url, body, body_base64 } = approval;
  const sessionLink = identity.scopes.includes("sessions")
    ? session_id && make("a", { href: addressOf(`sessions/${session_id}`) }, session_id)
    : session_id;
  const summary = factList([
    ["Method", method],
    ["Host", make("strong", {}, url.split("/")[2])],
    ["URL", revealHidden(url)],
    ["Why it waits", `${approval.detail} (${approval.rule})`],
    ["Session", sessionLink],
    ["Run", run_id],
  ]);
  /** @type {(title: string, entries: NamedValue[]) => HTMLElement | false} */
  const fields = (title, entries) =>
    entries.length > 0 &&
    section(
      title,
      factList(entries.map(({ name, value }) => [revealHidden(name), revealHidden(value)])),
    );
  const bytes = make("pre", { className: "card", tabIndex: 0 }, body_base64 ?? revealHidden(body));
  return [
    section("The request", summary),
    fields("Query", approval.query),
    fields("Form", approval.form),
    fields("JSON", approval.json),
    body && section(body_base64 ? "Body, in base64" : "Body, as it is sent", bytes),
    fields("Headers", approval.headers),
  ];
}
