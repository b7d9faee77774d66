// Whether the audit log's hash chains verify. It is checked each time that the audit view opens.

import { icon, make } from "../dom.js";
import { explain } from "./api.js";
import { counted, dateTime } from "./format.js";
import { addressOf } from "./router.js";
import { button } from "./widgets.js";

/** @param {ViewContext} context */
export function verificationNotice({ api }) {
  const words = make("div", { role: "status" });
  const again = button("Verify again", verify);
  const element = make("div", { id: "verification" }, words, again);

  /** @type {(tone: string, ...content: import("./widgets.js").Child[]) => void} */
  const show = (tone, ...content) => {
    element.className = `notice ${tone}`;
    words.replaceChildren(...content.flatMap((child) => child || []));
  };

  async function verify() {
    show("", make("p", {}, "Verifying every record…"));
    try {
      /** @type {Verification} */
      const result = await api.post("audit/verify");
      if (result.broken) show("bad", ...describeBreak(result.broken));
      else show("good", ...describeSuccess(result));
    } catch (error) {
      show(
        "warn",
        headline("warning", "The log could not be verified."),
        make("p", {}, explain(error)),
      );
    }
  }
  again.click();
  return element;
}

/**
 * @param {import("../dom.js").Icon} shape
 * @param {string} text
 */
const headline = (shape, text) => make("strong", { className: "headline" }, icon(shape), text);

/** @param {NonNullable<Verification["broken"]>} broken */
function describeBreak({ hash, detail }) {
  const link = hash && make("a", { href: addressOf("audit", { id: hash }) }, "Show the record");
  return [headline("warning", "The chain is broken."), make("p", {}, explain(detail), " ", link)];
}

/** @param {Verification} result */
function describeSuccess({ records, chains }) {
  if (records === 0) return [make("p", {}, "The log has no records to verify.")];
  const when = dateTime(new Date().toISOString());
  const heads = chains.map(({ tenant, node, first, last, head }) =>
    make("li", {}, `${tenant} on ${node}, records ${first} to ${last}: `, make("code", {}, head)),
  );
  const caveat =
    "Records that were cut from the end of a chain leave no trace in it. To notice that, compare these latest hashes with the lines marked “audit head” in the server's log.";
  const summary = `${counted(records, "record")} in ${counted(chains.length, "chain")}, as of ${when}`;
  return [
    headline("check", "The chain verifies."),
    make(
      "details",
      {},
      make("summary", {}, summary),
      make("p", {}, caveat),
      make("ul", {}, ...heads),
    ),
  ];
}
