// Playwright code that runs beside the browser: `page` in a run, and MCP's `browser_run_code`.

import assert from "node:assert/strict";
import { after, describe, test } from "node:test";

import { chromium } from "playwright-core";

import { coder, printed, tiers } from "./support/code.js";
import { overHttp, overStdio } from "./support/mcp.js";
import { dataDirWithDriver } from "./support/playwright.js";
import { Server, binary } from "./support/server.js";
import { Site } from "./support/site.js";

const site = await Site.start();
const forbidden = await Site.start();
site.routes["/table.csv"] = (_request, _body, response) => {
  response.writeHead(200, { "content-disposition": "attachment" }).end("a,b\n1,2\n");
};
site.routes["/never"] = () => {};
const FORM = site.page(`<title>Form</title><label>Name <input></label><input id="file" type="file">
  <a href="/table.csv">Table</a><button onclick="this.after('Saved')">Save</button>`);

const config = { ...tiers(), exec: { pool: 1 } };
const args = ["--allow", site.host];
const server = await Server.start({ dataDir: dataDirWithDriver(), config, args });
after(() => server.stop());

/** Returns a new session, and a function that runs JavaScript which is granted its browser. */
async function sessionWithCode(t, options, on = server) {
  const session = await on.create(options);
  t.after(() => on.end(session));
  const granted = { session_id: session.id, tools: ["browser"] };
  return { session, run: (code, more) => coder(on).javascript(code, { ...granted, ...more }) };
}

describe("page", () => {
  test("is the session's current tab, which stays as the code left it", async (t) => {
    const options = { viewport: { width: 700, height: 500 }, settings: { locale: "de-DE" } };
    const { session, run } = await sessionWithCode(t, options);
    const first = await run(`
      await page.goto(${JSON.stringify(FORM)});
      await page.getByLabel("Name").fill("Zoë");
      console.log(await page.evaluate(() => [innerWidth, navigator.language].join()));`);
    assert.equal(printed(first), "700,de-DE\n");
    assert.match((await server.get(`/v1/sessions/${session.id}/snapshot`)).text, /Zoë/);

    const browser = await chromium.connectOverCDP(session.cdp_url);
    await (await browser.contexts()[0].newPage()).goto(site.url());
    await browser.close();
    const module =
      'import "node:os";\nconsole.log(await page.title(), page.context().pages().length)';
    assert.equal(printed(await run(module)), "Form 2\n");
  });

  test("carries files between the working folder and the browser", async (t) => {
    const { session, run } = await sessionWithCode(t);
    const done = await run(`
      await page.goto(${JSON.stringify(FORM)});
      const [download] = await Promise.all([page.waitForEvent("download"), page.click("a")]);
      await download.saveAs("copy.csv");
      await page.setInputFiles("#file", "copy.csv");
      await page.screenshot({ path: "form.png" });
      process.stdout.write(await page.$eval("#file", (input) => input.files[0].text()));`);
    assert.equal(printed(done), "a,b\n1,2\n");
    const { items } = await server.get(`/v1/sessions/${session.id}/files`);
    const paths = items.map(({ path }) => path).sort();
    assert.deepEqual(paths, ["copy.csv", "downloads/table.csv", "form.png"]);
  });

  test("has the session's network for its requests, and the run still has none", async (t) => {
    const { run } = await sessionWithCode(t, { read_only: [site.host] });
    const urls = JSON.stringify([site.url(), forbidden.url()]);
    const done = await run(`
      for (const url of ${urls}) console.log((await page.request.get(url)).status());
      console.log((await page.request.post(${urls}[0])).status());
      console.log(await fetch(${urls}[0]).then(({ status }) => status, () => 403));`);
    assert.equal(printed(done), "200\n403\n403\n403\n");
    assert.deepEqual(forbidden.requests, []);
  });

  test("is connected for each of a kernel's cells, and closing it ends no session", async (t) => {
    const { session, run } = await sessionWithCode(t);
    const body = { language: "javascript", session_id: session.id };
    const { id } = (await server.request("POST", "/v1/kernels", { body })).body;
    t.after(() => server.request("DELETE", `/v1/kernels/${id}`));
    const cell = async (code) => printed(await run(code, { kernel_id: id }));
    await cell(`await page.goto(${JSON.stringify(FORM)}); var first = await page.title()`);
    await cell("await page.context().close()");
    assert.equal(await cell("console.log(first, await page.title())"), "Form Form\n");
    await cell("function title() { return page.title() }");
    assert.equal(await cell("console.log(await title())"), "Form\n");
  });

  test("works again after a goto that has timed out", async (t) => {
    const { run } = await sessionWithCode(t);
    const failed = await run(`await page.goto("${site.url("/never")}", { timeout: 300 })`);
    assert.match(failed.error.value, /Timeout 300ms/);
    const again = await run(`await page.goto("${FORM}"); console.log(await page.title())`);
    assert.equal(printed(again), "Form\n");
  });

  test("says so when a tab cannot answer", async (t) => {
    const { session, run } = await sessionWithCode(t);
    const act = (body) => server.request("POST", `/v1/sessions/${session.id}/actions`, { body });
    const url = site.page('<button onclick="confirm(1)">Ask</button><a href="/never">Never</a>');
    await act({ type: "navigate", url });
    await act({ type: "click", ref: "button" });
    assert.match((await run("await page.title()")).error.value, /dialog_open/);
    await act({ type: "dialog", accept: true });
    await act({ type: "click", ref: "a", timeout_ms: 300 });
    assert.match((await run("await page.title()")).error.value, /awaiting_server/);
  });

  test("reports a call that the script has not awaited", async (t) => {
    const { run } = await sessionWithCode(t);
    const done = await run('void page.click("#never")');
    assert.equal(done.success, false);
    assert.match(done.stderr, /closed/);
  });

  test("is refused where CDP is, and other code is not disturbed", async (t) => {
    const { session, run } = await sessionWithCode(t, { scope: { cdp: false } });
    assert.match((await run("await page.title()")).error.value, /^page is not available: .*CDP/);
    const denials = await server.audit({ type: "request_denied" });
    assert.equal(denials[0].rule, "scope.cdp");
    const own = "const page = await glovebox.snapshot(); console.log(page.url)";
    assert.equal(printed(await run(own)), "about:blank\n");
    assert.equal(printed(await run("console.log([1].map((page) => page + 1)[0])")), "2\n");
    assert.deepEqual(await server.events(session, "client_connected"), []);
  });

  test("needs the grant, a key that may use CDP, and a driver", async (t) => {
    const { session, run } = await sessionWithCode(t);
    assert.match((await run("page", { tools: [] })).error.value, /page is not defined/);
    const key = await server.newKey({ name: "no cdp", scopes: ["sessions", "exec"] });
    const granted = { session_id: session.id, tools: ["browser"] };
    assert.match((await coder(key).javascript("page", granted)).error.value, /forbidden/);

    const bare = await Server.start({ config });
    const other = await sessionWithCode(t, {}, bare);
    t.after(() => bare.stop());
    assert.match((await other.run("page")).error.value, /`glovebox playwright add`/);
  });
});

describe("browser_run_code", () => {
  async function connect(t, query) {
    const mcp = await overHttp(server, query);
    t.after(() => mcp.transport.terminateSession().then(() => mcp.client.close()));
    return mcp.call;
  }

  test("answers with the function's result and what has changed", async (t) => {
    const call = await connect(t);
    await call("navigate", { url: FORM });
    const code = `async (page) => {
      await page.getByRole("button", { name: "Save" }).click();
      return { title: await page.title() }; // for the model
    };`;
    const answer = await call("run_code", { code });
    assert.match(answer, /^result:\n\{"title":"Form"\}\n/);
    assert.match(answer, /added .*\n- text "Saved"/);

    await call("files", { path: "title.js", text: "(page) => page.title()" });
    assert.match(await call("run_code_unsafe", { filename: "title.js" }), /^result:\n"Form"/);
    const opening = `async (page) => void (await (await page.context().newPage()).goto("${site.url()}"))`;
    assert.match(await call("run_code", { code: opening }), /Tab 1: "Hello"/);
  });

  test("has the user's drivers on the server that `glovebox mcp` starts", async (t) => {
    const env = { GLOVEBOX_NETWORK_PUBLIC: "false", GLOVEBOX_BACKEND: "jail" };
    const flags = ["mcp", "--data-dir", dataDirWithDriver()];
    const { client, call } = await overStdio(binary, flags, env);
    t.after(() => client.close());
    assert.match(await call("run_code", { code: "(page) => page.url()" }), /about:blank/);
  });

  test("fails with the code's error, or the rule that forbids it", async (t) => {
    const call = await connect(t);
    const code = 'async (page) => page.click("#never", { timeout: 50 })';
    await assert.rejects(call("run_code", { code }), /script_error.*Timeout 50ms/s);
    await assert.rejects(call("run_code", { code: "1 + 1" }), /must be a function/);
    await assert.rejects(call("run_code", {}), /either code or filename/);
    const scoped = await connect(t, `?scope=${JSON.stringify({ cdp: false })}`);
    await assert.rejects(
      scoped("run_code", { code: "(page) => page.title()" }),
      /^Error: forbidden/,
    );
  });
});
