// One request in full, the HAR file, and HTTP login challenges.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

import { Agent } from "./support/agent.js";
import { overHttp } from "./support/mcp.js";
import { Server, scratch } from "./support/server.js";
import { Site } from "./support/site.js";

const site = await Site.start();
const server = await Server.start({ args: ["--allow", site.host] });
after(() => server.stop());

const PASSWORD = "correct-horse-battery";
const BASIC = `Basic ${btoa(`ada:${PASSWORD}`)}`;
const stored = await server.request("PUT", "/v1/secrets/pass", {
  body: { value: PASSWORD, mode: "type", allow_scripts: true, hosts: [site.host] },
});
const { placeholder } = stored.body;

site.routes["/private"] = ({ headers }, _body, response) =>
  headers.authorization === BASIC
    ? response.setHeader("content-type", "text/html").end("<h1>Members only</h1>")
    : response.writeHead(401, { "www-authenticate": 'Basic realm="Staff"' }).end();
site.routes["/api"] = (_request, body, response) =>
  response
    .writeHead(200, { "content-type": "application/json", "set-cookie": "sid=cookie-value" })
    .end(JSON.stringify({ echo: JSON.parse(body).note, access_token: "token-value" }));

test("a request is read in full, and a HAR file has it, with secrets masked", async (t) => {
  const agent = await Agent.start(t, server, site, { secrets: ["pass"] });
  const url = site.page(`<input id="note"><button onclick="fetch('/api?page=2', {
    method: 'POST', headers: { authorization: 'Bearer header' + '-value', 'x-plain': 'kept' },
    body: JSON.stringify({ note: note.value, password: 'body' + '-value' }) }).then((answer) => answer.text())">Send</button>`);
  await agent.act([
    { type: "navigate", url },
    { type: "type", ref: "#note", text: placeholder },
    { type: "click", ref: "button" },
    { type: "navigate", url: site.url("/hello.html", "other.localhost") },
  ]);
  const { index } = (await server.get(`${agent.route}/network`)).items.find(
    ({ method }) => method === "POST",
  );
  const exchange = await server.get(`${agent.route}/network/${index}`);
  assert.deepEqual(JSON.parse(exchange.request.body), { note: placeholder, password: "***" });
  assert.deepEqual(JSON.parse(exchange.response.body), { echo: placeholder, access_token: "***" });
  assert.ok(exchange.request.headers.some(({ value }) => value === "kept"));
  assert.equal((await server.request("GET", `${agent.route}/network/999`)).status, 400);

  const har = JSON.stringify(await server.get(`${agent.route}/har`));
  const { call, client } = await overHttp({ url: server.url, key: agent.session.token });
  assert.match(await call("network_requests"), new RegExp(`POST .* 200 \\[index=${index}]`));
  const told = await call("network_request", { index });
  await client.close();
  assert.match(told, /x-plain: kept.*response body:\n.*echo/s);
  assert.doesNotMatch(
    har + told + JSON.stringify(exchange),
    /horse|(cookie|token|header|body)-value/,
  );

  // Playwright serves the first page from the file alone.
  const file = join(scratch(), "session.har");
  writeFileSync(file, har);
  const browser = await chromium.connectOverCDP(agent.session.cdp_url);
  const page = await browser.newPage();
  await page.routeFromHAR(file);
  site.requests.length = 0;
  await page.goto(url);
  assert.deepEqual([await page.textContent("button"), site.requests], ["Send", []]);
  await browser.close();
});

for (const browser of ["headless", "full"]) {
  test(`a login challenge is told and answered, in the ${browser} browser`, async (t) => {
    const agent = await Agent.start(t, server, site, { browser, secrets: ["pass"] });
    const login = (password) => ({ type: "login", username: "ada", password, timeout_ms: 10_000 });
    await agent.refused(login("early"), "nothing_to_answer");
    const { changes } = await agent.act({ type: "navigate", url: site.url("/private") });
    assert.match(changes, /asks for an HTTP login, "Basic realm=.*Staff.*login action/);
    assert.match(await agent.refused(login("wrong"), "invalid_request"), /refused this login/);
    const answered = await agent.act(login(placeholder));
    assert.match(answered.changes, /^.*\n- heading "Members only" \[level=1]$/);
    assert.match((await agent.act({ type: "reload" })).changes, /Members only/);
    assert.ok(!JSON.stringify(await server.get(`${agent.route}/har`)).includes(BASIC.slice(6)));

    // The secret is not bound to this origin.
    await agent.act({ type: "navigate", url: site.url("/private", "other.localhost") });
    await agent.refused(login(placeholder), "forbidden");

    await agent.act({
      type: "navigate",
      url: site.page(
        `<button onclick="fetch('/private').then((r) => r.text()).then((t) => this.after(t))">Load</button>`,
        "third.localhost",
      ),
    });
    // Full Chromium holds the request, and reports nothing of its challenge.
    const { changes: told, notes } = await agent.click("Load");
    assert.match(
      `${told} ${notes}`,
      browser === "full" ? /no answer yet/ : /asks for an HTTP login/,
    );
    await agent.act(login(PASSWORD));
    assert.match((await agent.click("Load")).changes, /Members only/);
  });
}
