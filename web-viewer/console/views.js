// Which view each address shows, and which keys may see it.

import { make } from "../dom.js";
import { approvalView } from "./approval.js";
import { auditView } from "./audit.js";
import { keysView } from "./keys.js";
import { loginView } from "./login.js";
import { overviewView } from "./overview.js";
import { profilesView } from "./profiles.js";
import { sessionView } from "./session.js";
import { sessionsView } from "./sessions.js";
import { emptyNote, pageHeading } from "./widgets.js";

/**
 * @typedef {object} Route
 * @property {string} path where `ID` stands for an id
 * @property {string} title
 * @property {string} [parent] the path of the tab that it is shown under, if it has none of its own
 * @property {(identity: Identity) => string | false} [lacks] what a key needs for it, and lacks
 * @property {(context: ViewContext) => View} create
 */

/**
 * @param {string[]} scopes of which any one will do
 * @returns {Route["lacks"]}
 */
const needsScope =
  (...scopes) =>
  (identity) =>
    !scopes.some((scope) => identity.scopes.includes(scope)) &&
    `a key with the scope ${scopes.join(" or ")}`;

/** @type {Route[]} */
const ROUTES = [
  { path: "", title: "Overview", create: overviewView },
  { path: "sessions", title: "Sessions", lacks: needsScope("sessions"), create: sessionsView },
  {
    path: "sessions/ID",
    title: "Session",
    parent: "sessions",
    lacks: needsScope("sessions"),
    create: sessionView,
  },
  {
    path: "profiles",
    title: "Profiles",
    lacks: needsScope("sessions", "profiles"),
    create: profilesView,
  },
  {
    path: "login/ID",
    title: "Log in once",
    parent: "profiles",
    lacks: needsScope("sessions"),
    create: loginView,
  },
  {
    path: "approvals/ID",
    title: "Approval",
    parent: "",
    lacks: needsScope("approve"),
    create: approvalView,
  },
  { path: "audit", title: "Audit", lacks: needsScope("audit"), create: auditView },
  {
    path: "keys",
    title: "Keys",
    lacks: (identity) => !identity.is_admin && "the administrator's key",
    create: keysView,
  },
];

/**
 * The routes that have a tab for this key.
 *
 * @param {Identity} identity
 */
export const tabsFor = (identity) =>
  ROUTES.filter((route) => route.parent === undefined && !route.lacks?.(identity));

/**
 * A view that the key may not see is never created, because each request that the server refuses
 * is written to the audit log.
 *
 * @param {string} path
 * @param {Identity} identity
 * @returns {Route & { id: string }}
 */
export function findRoute(path, identity) {
  for (const route of ROUTES) {
    const match = path.match(new RegExp(`^${route.path.replace("ID", "(\\w+)")}/?$`));
    if (!match) continue;
    const lacking = route.lacks?.(identity);
    if (lacking) return messageRoute(path, route.title, `This page needs ${lacking}.`);
    return { ...route, id: match[1] ?? "" };
  }
  return messageRoute(path, "Not found", "The console has no page at this address.");
}

/**
 * @param {string} path
 * @param {string} title
 * @param {string} text
 */
function messageRoute(path, title, text) {
  const element = make("div", { className: "stack" }, pageHeading(title), emptyNote(text));
  return { path, title, id: "", create: () => ({ element }) };
}
