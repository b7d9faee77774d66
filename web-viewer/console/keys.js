// The administrator's list of API keys, which makes and revokes them.

import { make } from "../dom.js";
import { showDialog, textOf } from "./dialog.js";
import { dateTime } from "./format.js";
import { addressOf } from "./router.js";
import { DEFAULT_SCOPES, SCOPES } from "./scopes.js";
import {
  Loaded,
  button,
  copy,
  emptyNote,
  field,
  input,
  pageHeading,
  pill,
  select,
  table,
} from "./widgets.js";

const DAY_S = 86_400;

/** @type {[seconds: string, label: string][]} */
const LIFETIMES = [
  ["", "Never"],
  ["3600", "In an hour"],
  [`${DAY_S}`, "In a day"],
  [`${30 * DAY_S}`, "In 30 days"],
  [`${365 * DAY_S}`, "In a year"],
];

/**
 * @param {ViewContext} context
 * @returns {View}
 */
export function keysView(context) {
  const { api } = context;
  const list = new Loaded();

  /** @type {Record<string, (key: ApiKey) => import("./widgets.js").Child>} */
  const columns = {
    Key: ({ id, name }) => {
      const href = addressOf("audit", { id });
      const records = make("a", { href, title: "Its audit records" }, make("code", {}, id));
      return make(
        "div",
        { className: "name" },
        name && make("strong", { dir: "auto" }, name),
        records,
      );
    },
    State: stateOf,
    Tenant: ({ tenant }) => tenant,
    Scopes: ({ scopes }) => scopes.join(", ") || "None",
    Created: ({ created_at }) => dateTime(created_at),
    Expires: ({ expires_at }) => (expires_at ? dateTime(expires_at) : "Never"),
    Actions: (key) =>
      !key.revoked_at &&
      button("Revoke", () => confirmRevoke(api, key, load), {
        className: "danger",
        ariaLabel: `Revoke ${key.name || key.id}`,
      }),
  };
  /** @type {() => Promise<Listing<ApiKey>>} */
  const read = () => api.get("keys");
  const none = "There are no keys but the administrator's, which is not listed.";
  const load = () =>
    list.load(read, ({ items }) =>
      items.length > 0 ? table("Keys", columns, items.toReversed()) : emptyNote(none),
    );
  load();

  const create = button("New key", () => showForm(context, load), {
    className: "primary",
    icon: "plus",
  });
  return {
    element: make("div", { className: "stack" }, pageHeading("Keys", create), list.element),
  };
}

/** @param {ApiKey} key */
function stateOf({ revoked_at, expires_at }) {
  if (revoked_at) return pill("bad", "Revoked");
  const hasExpired = expires_at !== null && Date.parse(expires_at) <= Date.now();
  return hasExpired ? pill("warn", "Expired") : pill("good", "Active");
}

/**
 * @param {ViewContext} context
 * @param {() => unknown} onCreated
 */
function showForm({ api, identity }, onCreated) {
  const tenant = select(
    "tenant",
    identity.managed_tenants.map((name) => [name, name]),
  );
  tenant.value = identity.tenant;
  const scopes = Object.entries(SCOPES).map(([value, meaning]) => {
    const box = input("scopes", {
      type: "checkbox",
      value,
      checked: DEFAULT_SCOPES.includes(value),
    });
    const words = make(
      "span",
      {},
      make("code", {}, value),
      " ",
      make("span", { className: "muted" }, meaning),
    );
    return make("label", { className: "tick" }, box, words);
  });
  showDialog({
    title: "New key",
    content: [
      field("Name", input("name", { placeholder: "Who or what will use it" })),
      make(
        "div",
        { className: "pair" },
        field("Tenant", tenant),
        field("Expires", select("lifetime", LIFETIMES)),
      ),
      make("fieldset", {}, make("legend", {}, "Scopes"), ...scopes),
    ],
    submitLabel: "Create key",
    async submit(values) {
      /** @type {{ key: string }} */
      const { key } = await api.post("keys", {
        name: textOf(values, "name"),
        tenant: textOf(values, "tenant"),
        scopes: values.getAll("scopes"),
        expires_in_s: Number(textOf(values, "lifetime")) || null,
      });
      showOnce(key);
      onCreated();
    },
  });
}

/** @param {string} key */
function showOnce(key) {
  showDialog({
    title: "Copy the new key",
    content: [
      make("p", {}, "This is the only time that it is shown. The server keeps only its hash."),
      make("code", { id: "new-key" }, key),
      button("Copy the key", () => copy(key, "The key"), { icon: "copy" }),
    ],
    submitLabel: "Done",
  });
}

/**
 * @param {import("./api.js").Api} api
 * @param {ApiKey} key
 * @param {() => unknown} onRevoked
 */
function confirmRevoke(api, { id, name }, onRevoked) {
  const effect =
    " stops working at once and for good, and so do its tokens, links and connections. Its sessions and runs continue.";
  showDialog({
    title: "Revoke this key?",
    content: [make("p", {}, make("bdi", {}, name || id), effect)],
    submitLabel: "Revoke key",
    isDestructive: true,
    submit: () => api.delete(`keys/${id}`).then(onRevoked),
  });
}
