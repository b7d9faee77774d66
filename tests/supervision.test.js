// What a person can do and the agent cannot, and what someone who may only watch is not shown.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Agent } from "./support/agent.js";
import { assertHas } from "./support/code.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { tokenOf, viewerSocket } from "./support/viewer.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const server = await Server.start({
  args: ["--allow", site.host],
  config: { viewer: { max_viewers: 4 } },
});
after(() => server.stop());

const REFUSED = { status: 403, rule: "access.session_token" };

test("the agent's token gets no control link, by any route", async (t) => {
  const { session, route } = await Agent.start(t, server, site);
  const agent = server.as(session.token);
  await server.request("POST", `${route}/links`, { body: { access: "control" } });

  const made = await agent.request("POST", `${route}/links`, { body: { access: "control" } });
  assertHas(made.body, REFUSED);
  assert.equal((await agent.get(route)).viewer_url, null);
  const answers = [
    await agent.get(`${route}/links`),
    await agent.get(`/compat/steel/v1/sessions/${session.id}`),
    await agent.get(`/compat/browserbase/v1/sessions/${session.id}/debug`),
    (await agent.request("POST", `${route}/pause`)).body,
    (await agent.request("POST", `${route}/resume`)).body,
  ];
  for (const answer of answers) assert.doesNotMatch(JSON.stringify(answer), /view#/);
  assert.equal((await server.get(route)).viewer_url, session.viewer_url);
  assert.equal((await server.get(`${route}/links`)).items.length, 2);
});

test("it cannot answer its own request for a person, and is told which link did", async (t) => {
  const { session, route } = await Agent.start(t, server, site);
  const agent = server.as(session.token);
  const asked = agent.request("POST", `${route}/request_human`, { body: { reason: "Approve?" } });
  await eventually(async () => (await server.get(route)).presence.human_requested);

  const own = (await agent.request("POST", `${route}/links`)).body;
  const ownViewer = await viewerSocket(t, server, session, tokenOf(own.url));
  ownViewer.send({ type: "release", note: "approved" });
  assert.equal((await ownViewer.next("error")).code, "no_control");

  const link = (await server.request("POST", `${route}/links`, { body: { access: "control" } }))
    .body;
  const person = await viewerSocket(t, server, session, tokenOf(link.url));
  person.send({ type: "release", note: "no" });
  assert.deepEqual((await asked).body, { outcome: "handed_back", note: "no", link: link.id });
  const [record] = await server.audit({ session_id: session.id, type: "control_released" });
  assert.equal(record.link, link.id);
});

test("it revokes only its own links, and cannot crowd a person out with them", async (t) => {
  const { session, route } = await Agent.start(t, server, site);
  const agent = server.as(session.token);
  const watching = (await server.request("POST", `${route}/links`)).body;
  for (const id of ["main", watching.id]) {
    assertHas((await agent.request("DELETE", `${route}/links/${id}`)).body, REFUSED);
  }

  const own = [];
  for (let count = 0; count < 100; count++) {
    own.push((await agent.request("POST", `${route}/links`)).body);
  }
  assert.equal((await agent.request("POST", `${route}/links`)).body.code, "too_many_links");
  assert.equal((await server.request("POST", `${route}/links`)).status, 201);
  const watchAsAgent = () => viewerSocket(t, server, session, tokenOf(own[1].url));
  await watchAsAgent();
  await watchAsAgent();
  await assert.rejects(watchAsAgent(), /429/);
  await viewerSocket(t, server, session, tokenOf(session.viewer_url));

  assert.equal((await agent.request("DELETE", `${route}/links/${own[0].id}`)).status, 204);
  assert.equal((await agent.get(`${route}/links`)).items.length, 99);
});

test("it cannot delete its recording", async (t) => {
  const { session, route } = await Agent.start(t, server, site, { record: true });
  await eventually(async () => (await server.events(session, "recording_started")).length);
  await server.end(session);
  assertHas((await server.as(session.token).request("DELETE", `${route}/recording`)).body, REFUSED);
  assert.equal((await server.request("GET", `${route}/recording`)).status, 200);
  assert.equal((await server.request("DELETE", `${route}/recording`)).status, 204);
});

test("an address shows its password to nobody, and its query to no onlooker", async (t) => {
  const agent = await Agent.start(t, server, site);
  const page = site.page(`<a href="next">Next</a><script src="/broken?api_key=k3y-k3y"></script>`);
  site.routes["/broken"] = (_request, _body, response) => response.end("throw new Error('no')");
  const url = `${page.replace("://", "://ann:hunter2@")}?q=shoes&token=t0ken-t0ken#part`;
  const loaded = await agent.act([{ type: "navigate", url }, { type: "tabs" }]);
  assert.equal(loaded.url, `${page}?q=shoes&token=t0ken-t0ken#part`);
  const network = await server.get(`${agent.route}/network`);
  assert.ok(network.items.some((request) => request.url === `${page}?q=shoes&token=***`));
  const logs = JSON.stringify([network, await server.get(`${agent.route}/console`)]);
  assert.match(logs, /Error: no/);
  assert.doesNotMatch(logs, /hunter2|t0ken|k3y/);
  const read = [loaded, await agent.snapshot({ format: "json" })];
  assert.doesNotMatch(JSON.stringify(read), /hunter2/);

  const viewOf = async ({ url }) => {
    const viewer = await viewerSocket(t, server, agent.session, tokenOf(url));
    return eventually(async () => (await viewer.next("view")).tabs[0]);
  };
  const watched = await viewOf((await server.request("POST", `${agent.route}/links`)).body);
  assert.equal(watched.url, `${page}?…`);
  assert.doesNotMatch(watched.title, /hunter2|t0ken/);
  assert.equal((await viewOf({ url: agent.session.viewer_url })).url, loaded.url);
});
