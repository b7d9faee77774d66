// What a person can do with an open session.
//
// A session's URLs are read at the moment that they are needed, because a restart of the server or
// a revoked link makes older ones useless.

import { make } from "../dom.js";
import { showDialog } from "./dialog.js";
import { copy } from "./widgets.js";

/** @typedef {import("./api.js").Api} Api */

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {import("../dom.js").Icon} icon
 * @property {() => unknown} run
 */

/**
 * The actions that the key and the session allow, other than opening the viewer.
 *
 * @param {ViewContext} context
 * @param {SessionSummary} session
 * @param {string} name
 */
export function actionsFor({ api, identity }, { id, state, isolation }, name) {
  /** @type {Action[]} */
  const actions = [];
  if (state === "paused") {
    actions.push({ label: "Resume", icon: "play", run: () => api.post(`sessions/${id}/resume`) });
  } else if (isolation !== "shared") {
    actions.push({ label: "Pause", icon: "pause", run: () => api.post(`sessions/${id}/pause`) });
  }
  actions.push({ label: "Copy a view-only link", icon: "eye", run: () => copyViewLink(api, id) });
  if (identity.may_use_cdp) {
    actions.push({ label: "Copy the CDP URL", icon: "link", run: () => copyCdpUrl(api, id) });
  }
  actions.push({ label: "End the session", icon: "power", run: () => confirmEnd(api, id, name) });
  return actions;
}

/**
 * A link that can take control: the session's own, or a new one if that has been revoked.
 *
 * @param {Api} api
 * @param {Session} session
 */
export async function controlLink(api, { id, viewer_url }) {
  return viewer_url ?? (await createLink(api, id, "control"));
}

/**
 * Returns the address at which a frame shows a link's viewer. The server's public URL may have
 * another origin than this page, which could not frame it.
 *
 * @param {string} link
 */
export const framedViewerUrl = (link) => `view${new URL(link).hash}&activity=0`;

/**
 * @param {Api} api
 * @param {string} id
 */
export async function openViewer(api, id) {
  // A browser allows a new tab only during the click, which is before the link is known.
  const tab = open("", "_blank");
  if (!tab) throw new Error("This browser did not allow a new tab.");
  // A new tab starts with a copy of this one's storage, which has the key.
  tab.sessionStorage.clear();
  try {
    const link = await controlLink(api, await api.get(`sessions/${id}`));
    tab.opener = null;
    tab.location.replace(link);
  } catch (error) {
    tab.close();
    throw error;
  }
}

/**
 * @param {Api} api
 * @param {string} id
 * @param {"view" | "control"} access
 */
export async function createLink(api, id, access) {
  /** @type {{ url: string }} */
  const { url } = await api.post(`sessions/${id}/links`, { access });
  return url;
}

/**
 * @param {Api} api
 * @param {string} id
 */
async function copyViewLink(api, id) {
  await copy(await createLink(api, id, "view"), "A view-only link, good for up to an hour,");
}

/**
 * @param {Api} api
 * @param {string} id
 */
async function copyCdpUrl(api, id) {
  /** @type {Session} */
  const { cdp_url, state, scopes } = await api.get(`sessions/${id}`);
  if (cdp_url) return copy(cdp_url, "The CDP URL");
  const isTurnedOff = scopes.some(({ scope }) => scope.cdp === false || scope.evaluate === false);
  const refusal = isTurnedOff ? "the session's scope turns off CDP" : "this key may not use CDP";
  const why = state === "ended" ? "the session has ended" : refusal;
  throw new Error(`Nothing was copied, because ${why}.`);
}

/**
 * @param {Api} api
 * @param {string} id
 * @param {string} name
 */
function confirmEnd(api, id, name) {
  const effect = " is destroyed, with its tabs and any cookies that no profile keeps.";
  showDialog({
    title: "End this session?",
    content: [make("p", {}, "The browser of ", make("bdi", {}, name), effect)],
    submitLabel: "End session",
    isDestructive: true,
    submit: () => api.delete(`sessions/${id}`),
  });
}
