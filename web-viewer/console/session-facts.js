// The parts of a session's page that describe it: its heading, its end, its options and its metadata.

import { make } from "../dom.js";
import { whyEnded } from "../timeline.js";
import { isFailure, presenceBadges, stateBadge } from "./badges.js";
import { dateTime, duration, isolationName, nameOf, plain } from "./format.js";
import { actionsFor, openViewer } from "./session-actions.js";
import { button, copy, emptyNote, factList, pageHeading } from "./widgets.js";

/**
 * @param {ViewContext} context
 * @param {Session} session
 */
export function sessionHeading(context, session) {
  const { id, created_at, ended_at } = session;
  const name = nameOf(session);
  const copyId = button("", () => copy(id, "The id"), {
    className: "plain",
    icon: "copy",
    title: "Copy the id",
    ariaLabel: "Copy the id",
  });
  const lasted = ended_at && `, lasted ${duration(Date.parse(ended_at) - Date.parse(created_at))}`;
  const summary = make(
    "div",
    { className: "pills" },
    stateBadge(session),
    ...presenceBadges(session),
    make("span", { className: "id" }, make("code", {}, id), copyId),
    make("span", { className: "muted" }, `Started ${dateTime(created_at)}`, lasted),
  );
  const tools = !ended_at && make("div", { className: "buttons" }, ...toolsOf(context, session));
  return make("div", { className: "heading" }, make("div", {}, pageHeading(name), summary), tools);
}

/**
 * @param {ViewContext} context
 * @param {Session} session
 */
function toolsOf(context, session) {
  const open = () => openViewer(context.api, session.id);
  const actions = actionsFor(context, session, nameOf(session));
  return [
    button("Open viewer", open, { className: "primary", icon: "window" }),
    ...actions.map(({ label, icon, run }) => button(label, run, { icon })),
  ];
}

/** @param {Session} session */
export function endNotice({ end_reason, end_detail }) {
  return make(
    "section",
    { className: `notice ${isFailure(end_reason) ? "bad" : ""}`, ariaLabel: "Why it ended" },
    make("strong", {}, whyEnded(end_reason)),
    make("pre", { tabIndex: 0 }, end_reason, end_detail && `: ${end_detail}`),
  );
}

/** @param {Session} session */
export function metadataFacts({ metadata }) {
  /** @type {[string, string][]} */
  const entries = Object.entries(metadata).map(([key, value]) => [key, plain(value)]);
  return entries.length > 0 ? factList(entries) : emptyNote("It was created without metadata.");
}

/** @param {Session} session */
export function optionFacts(session) {
  const { viewport, network, profile, profile_version, pause_after_s } = session;
  /** @param {string[] | undefined} items */
  const listed = (items) => items?.join(", ") || null;
  const missing = session.missing_layers.map(({ layer, reason }) => `${layer} (${reason})`);
  const version = profile_version ? `version ${profile_version}` : "new";
  const saving = session.save_profile ? "saves changes" : "saves no changes";
  /** @type {[string, string][]} */
  const settings = Object.entries(session.settings)
    .filter(([, value]) => !["null", "[]", "{}"].includes(JSON.stringify(value)))
    .map(([name, value]) => [`settings.${name}`, plain(value)]);
  /** @type {[string, string][]} */
  const scopes = session.scopes.map(({ scope, has_private_data }) => [
    has_private_data ? "Scope, with private data" : "Scope",
    JSON.stringify(scope),
  ]);
  return factList([
    [
      "Isolation",
      `${isolationName(session.isolation)}, ${session.backend} backend${session.emulated ? ", emulated" : ""}`,
    ],
    ["Runs without", listed(missing)],
    ["Browser", `${session.browser_version} (${session.browser}), ${session.start} start`],
    ["Image", session.image],
    ["Viewport", `${viewport.width} × ${viewport.height}`],
    ["Time limit", `${duration(session.timeout_s * 1000)}, until ${dateTime(session.expires_at)}`],
    ["Idle limit", duration(session.idle_timeout_s * 1000)],
    ["Pauses after", pause_after_s !== null && duration(pause_after_s * 1000)],
    ["Allows only", listed(network.allow)],
    ["Denies", listed(network.deny)],
    ["Proxy", network.proxy?.server],
    ["Own authorities", network.ca_certs && String(network.ca_certs.length)],
    ...scopes,
    ["Secrets", listed(session.secrets)],
    ["Profile", profile && `${profile}, ${version}, ${saving}`],
    ["From checkpoint", session.from_checkpoint],
    ["Recorded", session.record ? "Yes" : "No"],
    ...settings,
  ]);
}
