// The TypeScript SDK against a real server. Each @ts-expect-error is a mistake that tsc must find.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";

import { Glovebox, GloveboxError, ToolError, route, type Session } from "glovebox-sdk";
import type { Status } from "glovebox-sdk/models";

const box = new Glovebox();
const SITE = process.env.SITE!;
const HELLO = `http://${SITE}/hello.html`;

test("a session ends when its block throws", async () => {
  let seen: Session | undefined;
  await assert.rejects(async () => {
    await using session = await box.session({ metadata: { a: 1 } });
    seen = await box.attach(session.id);
    throw new RangeError();
  }, RangeError);
  const { end_reason, metadata } = await seen!.refresh();
  assert.deepEqual([end_reason, metadata], ["deleted", { a: 1 }]);
  assert.throws(() => seen!.cdp_url, /has ended/);
});

test("a session pauses and rolls back", async () => {
  await using session = await box.session();
  const taken = await session.checkpoint();
  await session.act({ type: "navigate", url: HELLO });
  await session.pause();
  assert.equal(session.info.state, "paused");
  await session.resume();
  await session.rollBack(taken.id);
  assert.equal((await session.snapshot()).url, "about:blank");
});

test("a list goes through all pages", async () => {
  await using first = await box.session();
  await using second = await box.session();
  const ids = [];
  for await (const { id } of box.sessions({ state: "running", limit: 1 })) ids.push(id);
  assert.deepEqual(ids, [second.id, first.id]);
});

test("actions change the page, and a failure in a list throws", async () => {
  await using session = await box.session();
  assert.equal((await session.act({ type: "navigate", url: HELLO })).title, "Hello");
  const acting = session.act([
    { type: "fill", fields: [{ ref: "input", value: "Ada" }] },
    { type: "evaluate", expression: "missing" },
  ]);
  await assert.rejects(acting, { name: "ActionError", index: 1, code: "script_error" });
  assert.match((await session.snapshot({ filter: "interactive", ref: undefined })).text, /Ada/);
  assert.equal(Buffer.from(await session.screenshot()).toString("latin1", 1, 4), "PNG");
  assert.equal((await session.events().next()).value?.type, "session_started");
  // @ts-expect-error
  await assert.rejects(session.act({ type: "navigate" }), GloveboxError);
});

test("files stream and keep odd names", async () => {
  const [path, content] = ["a b/100% #é?.bin", randomBytes(3 << 20)];
  await using session = await box.session();
  await session.files.write(path, Readable.from([content.subarray(0, 9), content.subarray(9)]));
  await session.files.write("text", "one two");
  assert.ok(content.equals(await buffer(session.files.stream(path))));
  assert.equal((await session.run("cat text", { language: "bash" })).stdout, "one two");
  await session.files.remove("text");
  assert.deepEqual(await session.files.list(), [{ path, size: content.length }]);
  await assert.rejects(session.files.read("text"), { code: "file_not_found" });
  await assert.rejects(session.files.remove("a/../.."), TypeError);
  assert.equal((await session.refresh()).state, "running");
});

test("a refusal has its code, rule and request id", async () => {
  await using session = await box.session({ network: { deny: [SITE] } });
  const refusal = { status: 403, code: "network_denied", rule: "session.deny", request_id: /\w/ };
  await assert.rejects(session.act({ type: "navigate", url: `https://${SITE}/` }), refusal);
  // @ts-expect-error
  await assert.rejects(box.session({ colour: "red" }), /invalid_request.*colour/);
});

test("an answer that is no problem document is still an error", async () => {
  const other = new Glovebox({ url: `http://${SITE}/`, api_key: "key" });
  const error = { status: 503, code: "http_error", retry_after_s: 7 };
  await assert.rejects(other.request("GET", "/v1/status"), error);
});

test("any route can be called, and no other host", async () => {
  assert.equal((await box.request<Status>("GET", "/v1/status")).draining, false);
  assert.match(await (await box.send("GET", "/metrics")).text(), /glovebox_pool_ready/);
  assert.equal(route`/v1/tools/${"a/b?c"}`, "/v1/tools/a%2Fb%3Fc");
  await assert.rejects(box.request("GET", `@${SITE}/`), /a path starts with/);
  assert.throws(() => new Glovebox({ api_key: "" }), /GLOVEBOX_API_KEY/);
});

test("a job is polled to its end", async () => {
  const run = await box.run("sleep 1; echo late > out; exit 3", { language: "bash", wait_s: 0 });
  assert.deepEqual([run.state, run.exit_code], ["ended", 3]);
  assert.equal(Buffer.from(await box.files(run).read("out")).toString(), "late\n");
});

test("an aborted wait cancels its job, and the kernel keeps its variables", async () => {
  await using kernel = await box.kernel({ language: "python" });
  await kernel.files.write("n", "42");
  await kernel.run("import time; n = open('n').read()");
  const options = { timeout_s: 600, wait_s: 0, signal: AbortSignal.timeout(2000) };
  await assert.rejects(kernel.run("time.sleep(600)", options), { name: "TimeoutError" });
  assert.equal((await kernel.run("print(n)")).stdout, "42\n");
});

test("code sends a secret by its placeholder", async () => {
  const { placeholder } = await box.secrets.put("door", { value: "open-sesame", hosts: [SITE] });
  const code = `const headers = { authorization: "Bearer ${placeholder}" };
    console.log(await (await fetch("http://${SITE}/bearer", { headers })).text());`;
  const run = await box.run(code, { language: "javascript", secrets: ["door"] });
  assert.equal(run.stdout, "welcome\n");
  assert.equal((await box.secrets.list())[0].name, "door");
  await box.secrets.remove("door");
  assert.deepEqual(await box.secrets.list(), []);
});

test("a function becomes a tool that runs in its tier", async () => {
  const input_schema = { type: "object", properties: { path: { type: "string" } } };
  const ending = await box.tools.register(
    { name: "ending", description: "Finds a path's ending", tier: "medium", input_schema },
    async ({ path }: { path: string }) => {
      if (!path) throw new RangeError("no path");
      return [(await import("node:path")).extname(path), "SITE" in process.env] as const;
    },
  );
  const result: readonly [string, boolean] = await ending({ path: "a.csv" });
  assert.deepEqual(result, [".csv", false]);
  // @ts-expect-error
  await assert.rejects(ending({ path: 1 }), { code: "invalid_request" });
  const error = await ending({ path: "" }).catch((error) => error);
  assert.ok(error instanceof ToolError);
  assert.match(error.message, /RangeError: no path/);
  assert.equal(error.run.tier, "medium");
  await box.tools.remove("ending");
  await assert.rejects(
    box.tools.register({ name: "a", description: "A" }, JSON.stringify),
    /arrow/,
  );
  assert.deepEqual(await box.tools.list(), []);
});
