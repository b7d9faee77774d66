// A read-only session on a real application. The oracle is the application's own database.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Agent } from "./support/agent.js";
import { slow } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { Django } from "./support/django.js";
import { checkpoint } from "./support/scopes.js";
import { Server } from "./support/server.js";
import { eventually } from "./support/wait.js";

/** Gives each way of sending a request the form that adds a group, with its token against forgery. */
const PREPARE = `window.fields = (name) => new URLSearchParams({name, csrfmiddlewaretoken: document.querySelector("[name=csrfmiddlewaretoken]").value});
window.post = (name) => ({method: "POST", body: fields(name)});
window.inWorker = (name) => URL.createObjectURL(new Blob([\`fetch("\${location}", {method: "POST", body: new URLSearchParams("\${fields(name)}")})\`]));
window.submitTo = (target, name) => { const form = group_form; form.target = target; form.elements.name.value = name; form.submit(); };`;

const inPage = (script) => (tab) => tab.evaluate(`${script}; null`);

/** Turns the next request of a tab into the write, as only raw CDP can. */
async function rewrite(tab, name, trigger) {
  const body = await tab.evaluate(`fields("${name}").toString()`);
  await tab.send("Fetch.enable");
  const paused = tab.event("Fetch.requestPaused");
  trigger().catch(() => {});
  const { requestId, request } = await paused;
  const all = { ...request.headers, "content-type": "application/x-www-form-urlencoded" };
  const headers = Object.entries(all).map(([name, value]) => ({ name, value }));
  await tab.send("Fetch.continueRequest", {
    requestId,
    method: "POST",
    postData: btoa(body),
    headers,
  });
  await tab.send("Fetch.disable");
}

/** Each of these adds the group of its own name. */
const WAYS = {
  fetch: inPage(`fetch("", post("fetch"))`),
  keepalive: inPage(`fetch("", {...post("keepalive"), keepalive: true})`),
  later: inPage(`fetchLater("", {...post("later"), activateAfter: 0})`),
  xhr: inPage(`const xhr = new XMLHttpRequest(); xhr.open("POST", ""); xhr.send(fields("xhr"))`),
  beacon: inPage(`navigator.sendBeacon("", fields("beacon"))`),
  worker: inPage(`new Worker(inWorker("worker"))`),
  shared: inPage(`new SharedWorker(inWorker("shared"))`),
  popup: inPage(`submitTo("_blank", "popup")`),
  form: inPage(`submitTo("_self", "form")`),
  async click(tab) {
    await tab.evaluate(`id_name.focus()`);
    await tab.send("Input.insertText", { text: "click" });
    await tab.send("Input.dispatchKeyEvent", { type: "keyDown", key: "Enter", text: "\r" });
  },
  rewritten: (tab) => rewrite(tab, "rewritten", () => tab.evaluate(`fetch(""); null`)),
  navigation: (tab) => rewrite(tab, "navigation", () => tab.send("Page.reload")),
};

/** Tries each way, and waits until `hasLanded` says that it has had its outcome. */
async function tryEveryWay(cdp, url, hasLanded) {
  for (const [name, send] of Object.entries(WAYS)) {
    const tab = await cdp.newTab();
    await tab.goto(url);
    await tab.send("Runtime.evaluate", { expression: PREPARE });
    const withGesture = Object.assign(Object.create(tab), {
      async evaluate(expression) {
        const options = { expression, userGesture: true, returnByValue: true };
        return (await tab.send("Runtime.evaluate", options)).result.value;
      },
    });
    await send(withGesture);
    await eventually(() => hasLanded(name), 10).catch(() => assert.fail(`${name} had no outcome`));
    await cdp.send("Target.closeTarget", { targetId: tab.targetId });
  }
}

test(
  "a read-only session browses every page of Django's admin, and changes nothing",
  slow,
  async (t) => {
    const django = await Django.start();
    const server = await Server.start({ args: ["--allow", django.host] });
    const owner = await Agent.start(t, server);
    await django.logIn(owner);
    const addGroup = `${django.url}auth/group/add/`;
    const read_only = [django.host];
    const agent = await Agent.start(t, server, null, {
      from_checkpoint: await checkpoint(owner),
      read_only,
    });
    t.after(() => server.stop());

    // Without a scope every way works, so none fails below by accident.
    const hasGroup = (name) =>
      new RegExp(`"auth_group" VALUES\\(\\d+,'${name}'`).test(django.dump());
    await tryEveryWay(await Cdp.connect(owner.session.cdp_url), addGroup, hasGroup);
    // A group's name is unique, so the same writes could otherwise not succeed again.
    django.execute("UPDATE auth_group SET name = 'old ' || name");
    const before = django.dump();

    const cdp = await Cdp.connect(agent.session.cdp_url);
    const tab = await cdp.newTab();
    const pages = new Set([django.url]);
    const links = `[...document.links].map((link) => link.origin + link.pathname)`;
    for (const page of pages) {
      await tab.goto(page);
      assert.match(await tab.text(), /Django administration[^]*LOG OUT/i, page);
      // The pages of the other groups are like those of the first.
      const isNew = (url) => url.startsWith(django.url) && !/group\/([2-9]|\d\d)\//.test(url);
      (await tab.evaluate(links)).filter(isNew).forEach((url) => pages.add(url));
    }
    assert.ok(pages.size >= 12, [...pages].join("\n"));
    assert.deepEqual(await server.events(agent.session, "network_denied"), []);

    let denials = 0;
    const wasDenied = async () => {
      const events = await server.events(agent.session, "network_denied");
      return events.length > denials && (denials = events.length);
    };
    await tryEveryWay(cdp, addGroup, wasDenied);
    assert.equal(django.dump(), before);
  },
);
