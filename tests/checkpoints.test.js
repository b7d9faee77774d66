// Checkpoints: forking a session, and taking one back.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Agent } from "./support/agent.js";
import { slow, slowIfFull } from "./support/backend.js";
import { Cdp } from "./support/cdp.js";
import { assertHas } from "./support/code.js";
import { Django } from "./support/django.js";
import { overHttp } from "./support/mcp.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { Person, personsBrowser } from "./support/viewer.js";
import { eventually } from "./support/wait.js";

const [site, django] = [await Site.start(), await Django.start()];
const config = { network: { allow: [site.host, django.host] }, sessions: { max: 8 } };
const server = await Server.start({ config });
after(() => server.stop());

async function checkpoint(agent, body) {
  const answer = await agent.server.request("POST", `${agent.route}/checkpoints`, { body });
  assert.equal(answer.status, 201, JSON.stringify(answer.body));
  return answer.body;
}
const rollBack = (agent, { id }, token) =>
  server.request("POST", `${agent.route}/rollback`, { body: { checkpoint_id: id }, token });

const write = (agent, name, body) => agent.raw(`files/${name}`, { method: "PUT", body });

async function mark(agent, word) {
  await agent.evaluate(
    `document.cookie = "mark=" + (localStorage.mark = sessionStorage.mark = "${word}")`,
  );
  await write(agent, "mark", word);
}

async function assertMarked(agent, word) {
  const found = await agent.evaluate(
    `[document.cookie.match(/mark=(\\w+)/)[1], localStorage.mark, sessionStorage.mark]`,
  );
  found.push(await (await agent.raw("files/mark")).text());
  assert.deepEqual(found, Array(4).fill(word));
}

test("five forks of a login to Django's admin are logged in, and apart", slow, async (t) => {
  const first = await Agent.start(t, server, site);
  await django.logIn(first);
  await mark(first, "start");
  const taken = await checkpoint(first, { name: "logged in" });
  assertHas(taken, { name: "logged in", session_id: first.session.id, left_out: undefined });
  await server.end(first.session);

  const forks = await Promise.all(
    Array.from({ length: 5 }, () => Agent.start(t, server, site, { from_checkpoint: taken.id })),
  );
  for (const [number, fork] of forks.entries()) {
    await assertMarked(fork, "start");
    await mark(fork, `fork${number}`);
  }
  await write(forks[2], "later", "x");
  assert.equal((await rollBack(forks[2], taken)).status, 204);
  assert.equal((await forks[2].raw("files/later")).status, 404);

  const random = new Set();
  for (const [number, fork] of forks.entries()) {
    await fork.act({ type: "reload" });
    assert.match(await fork.text(), /Site administration/);
    await assertMarked(fork, number === 2 ? "start" : `fork${number}`);
    random.add(await fork.evaluate("Math.random()"));
  }
  assert.equal(random.size, 5);
  assert.deepEqual(server.filesWith("csrftoken"), []);
});

for (const browser of ["headless", "full"]) {
  test(
    `tabs, their scroll positions and the settings come along in a ${browser} browser`,
    slowIfFull(browser),
    async (t) => {
      const viewport = { width: 800, height: 600 };
      const first = await Agent.start(t, server, site, { browser, viewport });
      const urls = [1, 2, 3].map((n) => site.page(`<div style="height: 9000px">${n}</div>`));
      urls[1] += "#part";
      for (const [index, url] of urls.entries()) {
        await first.act(index ? { type: "tabs", action: "new", url } : { type: "navigate", url });
        await first.evaluate(`scrollTo(0, ${index}00 + 50), (sessionStorage.tab = ${index})`);
      }
      await first.act({ type: "tabs", action: "select", index: 1 });
      const { id } = await checkpoint(first);
      assert.equal(await first.evaluate("location.href"), urls[1]);

      const fork = await Agent.start(t, server, site, { from_checkpoint: id });
      assertHas(fork.session, { browser, viewport, from_checkpoint: id });
      assert.equal(await fork.evaluate("location.href"), urls[1]);
      for (const [index, url] of urls.entries()) {
        await fork.act({ type: "tabs", action: "select", index });
        const found = await fork.evaluate("[location.href, scrollY, +sessionStorage.tab]");
        assert.deepEqual(found, [url, index * 100 + 50, index]);
      }
    },
  );
}

test("a ref from before a rollback never means an element after it", async (t) => {
  const agent = await Agent.start(t, server, site);
  await agent.show("<button>Pay</button>");
  const taken = await checkpoint(agent);
  const ref = await agent.ref("Pay");
  await rollBack(agent, taken);
  assert.notEqual(await agent.ref("Pay"), ref);
  await agent.refused({ type: "click", ref }, "stale_ref");
});

test("a rollback keeps the id, the token and the viewer, and tells CDP clients why", async (t) => {
  const [agent, local] = [await Agent.start(t, server, site), await personsBrowser()];
  const { session } = agent;
  await agent.show("<title>Before</title>");
  await mark(agent, "before");
  const taken = await checkpoint(agent);
  await agent.show("<title>After</title>");
  await mark(agent, "after");
  const [cdp, person] = [
    await Cdp.connect(session.cdp_url),
    await Person.watch(t, local, session.viewer_url),
  ];
  t.after(() => local.close());
  await person.sees("#tabs", "After");

  await person.take();
  assert.equal((await rollBack(agent, taken)).status, 409);
  await person.handBack();

  assert.equal((await rollBack(agent, taken, session.token)).status, 204);
  const { code, reason } = await cdp.closed;
  assert.deepEqual([code, reason.split(":")[0]], [1012, "rolled_back"]);
  await assertMarked(agent, "before");
  await person.sees("#tabs", "Before");
  await person.sees("#status", "Live");
  await (await Cdp.connect(session.cdp_url)).close();
  assert.equal((await server.get(agent.route)).state, "running");
  assertHas((await server.events(session, "rolled_back"))[0], { checkpoint_id: taken.id });

  await server.end(session);
  await eventually(() => server.sandboxes().length === 1);
  assert.equal((await server.cli(["audit", "verify"])).code, 0);
});

test("a checkpoint that is deleted during a rollback takes no files with it", async (t) => {
  const agent = await Agent.start(t, server, site, { browser: "full" });
  await write(agent, "kept", "kept");
  const taken = await checkpoint(agent);
  const rolling = rollBack(agent, taken);
  await sleep(40);
  await server.request("DELETE", `/v1/checkpoints/${taken.id}`);
  assert.ok([204, 404].includes((await rolling).status));
  assert.equal(await (await agent.raw("files/kept")).text(), "kept");
});

test("a session's token reaches no other session's checkpoint", async (t) => {
  const [owner, other] = [await Agent.start(t, server, site), await Agent.start(t, server, site)];
  const taken = await checkpoint(owner);
  await other.show("<title>Still here</title>");
  assert.equal((await rollBack(other, taken, other.session.token)).status, 404);
  assert.equal(await other.evaluate("document.title"), "Still here");
});

test("a model takes a checkpoint and goes back to it, and so does the command line", async (t) => {
  const { client, call } = await overHttp(server);
  t.after(() => client.close());
  await call("navigate", { url: site.page("<h1>Before</h1>") });
  const [id] = (await call("checkpoint")).match(/chk_\w+/);
  await call("navigate", { url: site.page("<h1>After</h1>") });
  assert.match(await call("rollback", { id }), /heading "Before"/);
  await assert.rejects(call("rollback", { id: "chk_none" }), /checkpoint/);
  await call("close");

  const made = await server.cli(["sessions", "create", "--from-checkpoint", id, "--json"]);
  const session = JSON.parse(made.stdout);
  t.after(() => server.end(session));
  const second = (await server.cli(["sessions", "checkpoint", session.id])).stdout.trim();
  assert.equal((await server.cli(["sessions", "rollback", session.id, second])).code, 0);
  assert.match((await server.get(`/v1/sessions/${session.id}/snapshot`)).text, /Before/);
});

test("a checkpoint outlasts the server, until it is deleted with its files", async (t) => {
  const first = await Server.during(t, { config });
  const session = await first.create();
  const agent = Object.assign(new Agent(), { server: first, site, session });
  agent.route = `/v1/sessions/${session.id}`;
  await agent.show("");
  await mark(agent, "kept");
  const { id } = await checkpoint(agent);
  await first.crash({});

  const second = await Server.start({ config, dataDir: first.dataDir });
  const fork = await Agent.start(t, second, site, { from_checkpoint: id });
  t.after(() => second.stop());
  assertHas((await second.get(`/v1/checkpoints?session_id=${session.id}`)).items[0], { id });
  assert.ok(existsSync(`${first.dataDir}/state/files/${id}`));
  assert.equal((await second.request("DELETE", `/v1/checkpoints/${id}`)).status, 204);
  assert.ok(!existsSync(`${first.dataDir}/state/files/${id}`));
  await assertMarked(fork, "kept");
});

test("a navigation to a page that never finishes loading fails as soon as its browser is gone", async (t) => {
  site.routes["/half"] = (_, __, response) =>
    response.writeHead(200, { "content-type": "text/html" }).write("<p>Half");
  const agent = await Agent.start(t, server, site);
  const taken = await checkpoint(agent);
  for (const [code, interrupt] of [
    ["rolled_back", () => rollBack(agent, taken)],
    ["session_ended", () => server.end(agent.session)],
  ]) {
    site.requests.length = 0;
    const navigation = agent.attempt({
      type: "navigate",
      url: site.url("/half"),
      timeout_ms: 60_000,
    });
    await eventually(() => site.requests.includes("/half"));
    await interrupt();
    const answer = await Promise.race([
      navigation,
      sleep(10_000, { body: "it still waits" }, { ref: false }),
    ]);
    assertHas(answer.body, { code });
  }
});

test("a session's token cannot end its recording with a rollback", async (t) => {
  const agent = await Agent.start(t, server, site, { record: true });
  const taken = await checkpoint(agent);
  assertHas((await rollBack(agent, taken, agent.session.token)).body, {
    status: 403,
    rule: "access.session_token",
  });
  assert.deepEqual(await server.events(agent.session, "recording_stopped"), []);
  assert.equal((await rollBack(agent, taken)).status, 204);
});

test("the full browser keeps its session cookies when its last tab closes", async (t) => {
  const agent = await Agent.start(t, server, site, { browser: "full" });
  await agent.show("<script>document.cookie = 'login=1; path=/'</script>");
  const cdp = await Cdp.connect(agent.session.cdp_url);
  const pages = async () =>
    (await cdp.send("Target.getTargets")).targetInfos.filter(({ type }) => type === "page");
  for (const { targetId } of await pages()) await cdp.send("Target.closeTarget", { targetId });
  await eventually(async () => (await pages()).length === 0);
  const tab = await cdp.newTab();
  await tab.goto(site.url());
  assert.equal(await tab.evaluate("document.cookie"), "login=1");
});
