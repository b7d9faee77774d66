// Requests that wait at the proxy until a person approves them.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, test } from "node:test";

import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { Webhook } from "standardwebhooks";

import { Agent } from "./support/agent.js";
import { assertHas, tiers } from "./support/code.js";
import { Operator } from "./support/console.js";
import { overHttp } from "./support/mcp.js";
import {
  answer,
  fetching,
  posts,
  reads,
  recordingSite,
  waitingApprovals,
} from "./support/scopes.js";
import { Server } from "./support/server.js";
import { Site, certificates } from "./support/site.js";
import { personsBrowser } from "./support/viewer.js";
import { eventually } from "./support/wait.js";

const issued = certificates();
const bank = await recordingSite(["/", "/pay/1"], issued.tls);
const receiver = await Site.start();
const policy = `
[tenants.hasty.approvals]
timeout_s = 1
[tenants.notified.webhook]
url = "${receiver.url("/hook")}"
file = "webhook.key"
`;
const config = { ...tiers(), network: { ca_certs: [issued.ca], allow: [bank.host] } };
const server = await Server.start({ config, policy });
after(() => server.stop());

const scope = { rules: [reads(bank), posts(bank, "/pay/*", "ask")] };
const FORM = `<form method="post" action="/pay/1?via=w%C3%A9b">
  <input type="hidden" name="to" value="Zoë & <b>Ann</b>"><button>Pay</button></form>`;
const BODY = "to=Zo%C3%AB+%26+%3Cb%3EAnn%3C%2Fb%3E";
const WAIT = { type: "wait", time_ms: 0 };

async function startPaying(t, key = server) {
  const agent = await Agent.start(t, key, bank, { scope });
  await agent.show(FORM);
  bank.take();
  return { agent, clicked: await agent.click("Pay") };
}

test("escapes and repeated keys in JSON disguise nothing", async (t) => {
  const agent = await Agent.start(t, server, bank, { scope });
  await agent.show("<p>Pay</p>");
  const body = String.raw`{"to": "ann", "t\u006f": "\u0065ve", "items": [{"sum": 10}]}`;
  await agent.evaluate(`void fetch("/pay/1", {method: "POST", body: ${JSON.stringify(body)}})`);
  const [approval] = await waitingApprovals(server, agent.session);
  assert.deepEqual(approval.json, [
    { name: "to", value: "ann" },
    { name: "to", value: "eve" },
    { name: "items[0].sum", value: "10" },
  ]);
  assert.match((await server.cli(["approvals", "list"])).stdout, /"to" = "eve"/);
  await answer(server, approval, false);
});

test("a person sees the exact request, and an approval releases it once", async (t) => {
  const { agent, clicked } = await startPaying(t);
  const [approval] = await waitingApprovals(server, agent.session);
  const told = { id: approval.id, method: "POST", url: bank.url("/pay/1") };
  assert.deepEqual(clicked.approvals, [{ ...told, state: "waiting" }]);
  assert.match(clicked.notes.join(), /needs a person's approval, and has not been sent/);
  await agent.refused({ type: "press", key: "Enter" }, "awaiting_approval");
  await agent.refused(WAIT, "awaiting_approval");
  assertHas(approval, { method: "POST", url: bank.url("/pay/1?via=w%C3%A9b"), body: BODY });
  assert.deepEqual(approval.form, [{ name: "to", value: "Zoë & <b>Ann</b>" }]);
  assert.deepEqual(approval.query, [{ name: "via", value: "wéb" }]);
  assert.match((await server.cli(["approvals", "list"])).stdout, /"to" = "Zoë & <b>Ann<\/b>"/);

  const route = `/v1/approvals/${approval.id}`;
  const link = new URLSearchParams(new URL(agent.session.viewer_url).hash).get("token");
  const stranger = await server.newKey({ tenant: "hasty", scopes: ["approve"] });
  for (const [token, status] of [
    [agent.session.token, 403],
    [link, 403],
    [(await server.newKey({})).key, 403],
    [stranger.key, 404],
  ]) {
    const body = { approve: true };
    assert.equal((await server.request("POST", route, { body, token })).status, status);
    assert.equal((await server.request("GET", route, { token })).status, status);
  }
  assert.deepEqual((await stranger.get("/v1/approvals")).items, []);
  assert.deepEqual(bank.got, []);

  const person = await server.newKey({ scopes: ["approve"] });
  const waited = agent.act(WAIT);
  const approve = () => person.request("POST", route, { body: { approve: true } });
  const statuses = (await Promise.all([approve(), approve()])).map(({ status }) => status);
  assert.deepEqual(statuses.sort(), [204, 404]);
  assert.match((await waited).changes, /Done: POST/);
  assert.deepEqual((await waited).approvals, [{ ...told, state: "approved" }]);
  assert.deepEqual(
    bank.got.splice(0).map(({ body }) => body),
    [BODY],
  );
  const [record] = await server.audit({ session_id: agent.session.id, type: "approval_ended" });
  assertHas(record, { approval_id: approval.id, state: "approved", actor: person.keyId });

  await agent.show(FORM);
  await agent.click("Pay");
  const [again] = await waitingApprovals(server, agent.session);
  assert.equal((await server.cli(["approvals", "refuse", again.id])).code, 0);
  const refused = await agent.act(WAIT);
  assert.equal(refused.approvals[0].state, "refused");
  assert.match(refused.changes, /the request was refused/);
  assertHas((await server.events(agent.session, "network_denied"))[0], {
    rule: "approval.refused",
  });
  assert.deepEqual(bank.got, []);
});

test("the console's inbox shows the request as text, beside the live page", async (t) => {
  const browser = await personsBrowser();
  const person = await server.newKey({ scopes: ["sessions", "approve"] });
  const operator = await Operator.signedIn(t, browser, person);
  t.after(() => browser.close());
  const agent = await Agent.start(t, server, bank, { scope });
  const red = `<body style="background: rgb(200, 30, 40)">`;
  await agent.show(red + FORM.replace("Ann", "Ann&#x202e;&#xe0041;"));
  await agent.click("Pay");
  await operator.sees("#inbox", `POST ${bank.url("/pay/1")}`);
  assert.match(await operator.page.title(), /^\(1\)/);
  await operator.press("Review");
  await operator.seesIn("Form", "Zoë & <b>Ann\\u{202e}\\u{e0041}</b>");
  const frame = await (await operator.page.waitForSelector("#approval iframe")).contentFrame();
  await Object.assign(new Operator(), { page: frame }).seesColour("video", [200, 30, 40]);
  assert.deepEqual(bank.got, []);
  await operator.press("Approve and send");
  await operator.sees("#view", "it has been released");
  assert.match((await agent.act(WAIT)).changes, /Done: POST/);
  assert.equal(bank.take().length, 1);
});

test("no answer is a denial, and a request that is given up cannot be released", async (t) => {
  const hasty = await server.newKey({ tenant: "hasty" });
  const expired = await (await startPaying(t, hasty)).agent.act(WAIT);
  assert.equal(expired.denied[0].rule, "approval.timeout");
  assert.match(expired.denied[0].advice, /has not been sent/);

  const { agent } = await startPaying(t);
  const [approval] = await waitingApprovals(server, agent.session);
  await agent.show(FORM);
  await waitingApprovals(server, agent.session, 0);
  const late = await server.request("POST", `/v1/approvals/${approval.id}`, {
    body: { approve: true },
  });
  assert.equal(late.status, 404);
  assertHas((await server.events(agent.session, "approval_ended"))[0], { state: "withdrawn" });

  await agent.evaluate(
    `window.answers = Array.from({length: 9}, () => ${fetching("/pay/1", { method: "POST" })})`,
  );
  assert.equal(await agent.evaluate("Promise.race(answers)"), 403);
  await waitingApprovals(server, agent.session, 8);
  const huge = `fetch("/pay/1", {method: "POST", body: "x".repeat(2e6)}).then((r) => r.text(), String)`;
  assert.match(await agent.evaluate(huge), /over 1 MiB/);
  await server.end(agent.session);
  assert.deepEqual((await server.get("/v1/approvals")).items, []);
  assert.deepEqual(bank.got, []);
});

test("code waits for approval too, and its run says so", async () => {
  const code = `import urllib.request as u\nprint(u.urlopen("${bank.url("/pay/1")}", data=b"\\xff").status)`;
  const { id } = (
    await server.request("POST", "/v1/exec", {
      body: { language: "python", code, scope, wait_s: 0 },
    })
  ).body;
  const approval = await eventually(async () => (await server.get("/v1/approvals")).items[0]);
  assertHas(approval, { run_id: id, session_id: null, body_base64: "/w==" });
  assert.equal((await server.get(`/v1/exec/${id}`)).approvals[0].state, "waiting");
  await answer(server, approval, true);
  assert.equal((await server.get(`/v1/exec/${id}?wait_s=30`)).stdout, "200\n");
  assert.deepEqual(bank.take(), ["POST /pay/1"]);
});

test("an MCP client's user is asked through elicitation, if its key may approve", async () => {
  const pay = async (key, response) => {
    const query = `?${new URLSearchParams({ scope: JSON.stringify(scope) })}`;
    const { client, transport, call } = await overHttp(key, query, { elicitation: { form: {} } });
    const asked = [];
    client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
      asked.push(params.message);
      return response;
    });
    await call("navigate", { url: bank.page(FORM) });
    const told = await call("click", { target: "button" });
    await transport.terminateSession();
    await client.close();
    return { asked, told, sent: bank.take() };
  };
  const accept = { action: "accept", content: { approve: true } };
  const approved = await pay(server, accept);
  assert.match(approved.asked.join(), /POST "https:.*\/pay\/1[^]*"to" = "Zoë & <b>Ann<\/b>"/);
  assert.match(approved.told, /Approved by a person[^]*Done: POST/);
  assert.equal(approved.sent.length, 1);

  const unticked = await pay(server, { action: "accept", content: { approve: false } });
  assert.match(unticked.told, /Refused by a person/);
  const unasked = await pay(await server.newKey({}), accept);
  assert.match(unasked.told, /Waiting for a person's approval/);
  assert.deepEqual([unticked.sent, unasked.sent, unasked.asked], [[], [], []]);
});

test("an MCP client without a connection brings its user's answer in a second call", async (t) => {
  const agent = await Agent.start(t, server, bank, { scope });
  await agent.show(FORM);
  const call = async (more) => {
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": "2026-07-28",
      "io.modelcontextprotocol/clientInfo": { name: "test", version: "1" },
      "io.modelcontextprotocol/clientCapabilities": { elicitation: { form: {} } },
    };
    const params = { name: "browser_click", arguments: { target: "button" }, _meta, ...more };
    const { body } = await server.request("POST", `/mcp?session_id=${agent.session.id}`, {
      body: { jsonrpc: "2.0", id: 1, method: "tools/call", params },
      headers: {
        accept: "application/json, text/event-stream",
        "content-type": "application/json",
        "mcp-protocol-version": "2026-07-28",
        "mcp-method": "tools/call",
        "mcp-name": params.name,
      },
    });
    return (typeof body === "string" ? JSON.parse(body.match(/^data: ?(\{.*)$/m)[1]) : body).result;
  };
  const { resultType, inputRequests, requestState } = await call();
  assert.equal(resultType, "input_required");
  const [id] = Object.keys(inputRequests);
  assert.match(inputRequests[id].params.message, /Zoë/);
  const inputResponses = { [id]: { action: "accept", content: { approve: true } } };
  const { content } = await call({ requestState, inputResponses });
  assert.match(content.at(-1).text, /Done: POST/);
  assert.equal(bank.take().length, 1);
});

test("a webhook that Standard Webhooks' own library verifies tells of approvals, people and ends", async (t) => {
  const key = `whsec_${randomBytes(32).toString("base64")}`;
  server.writeBesidePolicy("webhook.key", `${key}\n`);
  const attempts = [];
  receiver.routes["/hook"] = ({ headers }, body, response) => {
    attempts.push({ id: headers["webhook-id"], ...new Webhook(key).verify(body, headers) });
    response.writeHead(attempts.length === 1 ? 500 : 204).end();
  };
  const person = await server.newKey({ tenant: "notified", scopes: ["sessions", "approve"] });
  const { agent } = await startPaying(t, person);
  await eventually(() => attempts.length === 2);
  assert.deepEqual(attempts[0], attempts[1]);
  const { type, data } = attempts[0];
  assert.deepEqual(
    [type, data.session_id, data.tenant],
    ["approval.requested", agent.session.id, "notified"],
  );
  assert.equal((await person.get(`/v1/approvals/${data.approval_id}`)).body, BODY);

  const help = { reason: "A code is needed", timeout_s: 0 };
  await person.request("POST", `${agent.route}/request_human`, { body: help });
  await eventually(() => attempts.length === 3);
  await person.end(agent.session);
  await eventually(() => attempts.length === 4);
  assertHas(attempts[2].data, { reason: help.reason });
  assertHas(attempts[3].data, { end_reason: "deleted" });
  assert.deepEqual(
    attempts.slice(2).map((one) => one.type),
    ["human.requested", "session.ended"],
  );
});
