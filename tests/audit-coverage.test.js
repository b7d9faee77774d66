// Every request that changes or exports something leaves an audit record. A new route fails this
// test until it is either tried here or listed as one that does neither.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import WebSocket from "ws";

import { tiers } from "./support/code.js";
import { writeDocuments } from "./support/documents.js";
import { overHttp } from "./support/mcp.js";
import { operations } from "./support/openapi.js";
import { dataDirWithDriver, version } from "./support/playwright.js";
import { waitingApprovals } from "./support/scopes.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";
import { tokenOf, viewerSocket } from "./support/viewer.js";
import { eventually } from "./support/wait.js";

/** These only list or describe things. None changes anything, or answers with a session's content. */
const DESCRIBING =
  `describe health list_checkpoints list_events list_files list_hosts list_kernel_files
  list_kernels list_keys list_nodes list_profile_versions list_profiles list_run_files list_secrets
  list_sessions list_targets list_tools metrics protocol search_audit show_kernel show_secret
  show_session show_tool show_usage status version watch_updates whoami list_approvals
  show_approval show_download show_scope suggest_scope`.split(/\s+/);

test("every operation of the OpenAPI file that changes or exports is recorded", async (t) => {
  const site = await Site.start();
  const args = ["--allow", site.host];
  const server = await Server.during(t, { dataDir: dataDirWithDriver(), config: tiers(), args });
  const unrecorded = [];
  const tried = new Set();

  /** Sends one operation, notes whether its request has a record, and returns its answer. */
  async function attempt(id, names = {}, { query = "", ...options } = {}) {
    const operation = operations.find((one) => one.id === id);
    const path = operation.path.replace(/\{(\w+)}/g, (_, name) => names[name]) + query;
    const answer = options.isSocket
      ? await openSocket(path, options.token ?? server.key)
      : await server.request(operation.method, path, options);
    assert.ok(answer.status < 300, `${id}: ${JSON.stringify(answer.body)}`);
    const records = await server.audit({ request_id: answer.headers.get("x-request-id") });
    if (records.length === 0) unrecorded.push(id);
    tried.add(id);
    return answer.body;
  }

  async function openSocket(path, token) {
    const headers = { authorization: `Bearer ${token}`, "user-agent": `Playwright/${version}` };
    const socket = new WebSocket(server.url.replace("http", "ws") + path, { headers });
    const [[response]] = await Promise.all([once(socket, "upgrade"), once(socket, "open")]);
    socket.terminate();
    return { status: response.statusCode, headers: new Headers(response.headers) };
  }

  const session = await attempt("create_session", {}, { body: { record: true } });
  const file = { id: session.id, path: "a.txt" };
  await attempt("act", session, { body: { type: "evaluate", expression: "1" } });
  for (const id of ["snapshot", "screenshot", "pdf", "console", "requests", "thumbnail"]) {
    await attempt(id, session);
  }
  await attempt("write_file", file, { body: "text" });
  await attempt("read_file", file);
  await attempt("remove_file", file);
  await attempt("upload_file", file, { body: "text" });
  await attempt("read_storage", session);
  await attempt("open_tunnel", session, { isSocket: true });
  await attempt("computer", session, { body: { openai: { type: "screenshot" } } });
  await attempt("act", session, { body: { type: "navigate", url: site.url() } });
  await attempt("exchange", { id: session.id, index: 1 });
  await attempt("har", session);
  const report = readFileSync(join(writeDocuments(), "report.pdf"));
  await attempt("write_file", { id: session.id, path: "a.pdf" }, { body: report });
  await attempt("document", session, { query: "?path=a.pdf" });
  await attempt("document_picture", session, { query: "?path=a.pdf" });

  const query = `?session_id=${session.id}`;
  const tab = { target: (await attempt("open_tab", {}, { query })).id };
  await attempt("connect_to_target", tab, { query, isSocket: true });
  await attempt("activate_tab", tab, { query });
  await attempt("close_tab", tab, { query });
  await attempt("connect_to_session", session, { isSocket: true });
  await attempt("connect_to_create", {}, { isSocket: true });
  await attempt("connect_playwright", {}, { isSocket: true });

  const link = await attempt("create_link", session, { body: { access: "control" } });
  const token = tokenOf(link.url);
  await attempt("list_links", session);
  await attempt("request_human", session, { body: { reason: "Help", timeout_s: 0 } });
  await attempt("open_viewer", session, { token, isSocket: true });
  const viewer = await viewerSocket(t, server, session, token);
  viewer.send({ type: "take" });
  const hasPerson = async () =>
    (await server.get(`/v1/sessions/${session.id}`)).presence.human_in_control;
  await eventually(hasPerson);
  await attempt("upload", { id: session.id, name: "b.txt" }, { token, body: "text" });
  site.routes["/codes"] = (_, __, response) =>
    response.writeHead(200, { "content-disposition": "attachment" }).end("codes");
  await viewer.next("view", ({ current }) => current);
  viewer.send({ type: "input", gesture: { type: "navigate", url: site.url("/codes") } });
  const { items } = await viewer.next("downloads", ({ items }) => items[0]?.path);
  await attempt("save_download", { id: session.id, path: items[0].path }, { token });
  await attempt("revoke_link", { id: session.id, link: link.id });
  await eventually(async () => !(await hasPerson()));

  const asks = { rules: [{ host: site.host, path: "/pay", then: "ask" }] };
  await attempt("narrow_scope", session, { body: { scope: asks } });
  await attempt("act", session, { body: { type: "navigate", url: site.url("/pay") } });
  const [approval] = await waitingApprovals(server, session);
  await attempt("answer_approval", approval, { body: { approve: true } });

  await attempt("pause_session", session);
  await attempt("resume_session", session);
  const checkpoint = await attempt("create_checkpoint", session);
  await attempt("roll_back", session, { body: { checkpoint_id: checkpoint.id } });
  await attempt("remove_checkpoint", checkpoint);
  await attempt("end_session", session);
  await attempt("read_recording", session);
  await attempt("remove_recording", session);

  const run = await attempt("exec", {}, { body: { language: "bash", code: "echo 1 > out" } });
  await attempt("show_run", run);
  await attempt("read_run_file", { id: run.id, path: "out" });
  await attempt("replay", {}, { body: { id: run.id } });
  const sleeping = { language: "bash", code: "sleep 30", wait_s: 0 };
  await attempt("cancel_run", (await server.request("POST", "/v1/exec", { body: sleeping })).body);

  const kernel = await attempt("create_kernel", {}, { body: { language: "bash" } });
  const kernelFile = { id: kernel.id, path: "a.txt" };
  await attempt("write_kernel_file", kernelFile, { body: "text" });
  await attempt("read_kernel_file", kernelFile);
  await attempt("remove_kernel_file", kernelFile);
  for (const id of ["interrupt_kernel", "pause_kernel", "resume_kernel", "end_kernel"]) {
    await attempt(id, kernel);
  }

  const named = { name: "one" };
  const handler = { language: "bash", code: "echo 1" };
  const tool = { ...named, description: "One", input_schema: { type: "object" }, handler };
  await attempt("declare_tool", {}, { body: tool });
  await attempt("call_tool", named, { body: { arguments: {} } });
  await attempt("remove_tool", named);
  await attempt("put_secret", named, { body: { value: "a long value", hosts: ["a.test"] } });
  await attempt("remove_secret", named);
  await attempt("import_profile", named, {
    body: { cookies: [{ name: "a", value: "b", domain: "a.test", path: "/" }], origins: [] },
  });
  await attempt("export_profile", named);
  await attempt("remove_profile", named);
  await attempt("revoke_key", await attempt("create_key"));

  const [written] = await server.audit({ session_id: session.id, type: "file_written" });
  assert.deepEqual([written?.credential, written?.size], ["link", 4]);
  assert.equal((await attempt("read_payload", written)).path, "from-viewer/b.txt");
  await attempt("erase_payloads", {}, { query });
  await attempt("export_audit");
  await attempt("verify_audit");

  assert.deepEqual(unrecorded, []);
  const isCovered = ({ id, method }) =>
    tried.has(id) || (method === "GET" && DESCRIBING.includes(id));
  assert.deepEqual(
    operations.filter((operation) => !isCovered(operation)),
    [],
  );
});

test("the same is recorded when it is done over MCP", async (t) => {
  const server = await Server.during(t);
  const { client, transport, call } = await overHttp(server);
  await call("files", { path: "a.txt", text: "text" });
  await call("files", { path: "a.txt" });
  for (const tool of ["take_screenshot", "pdf_save", "console_messages", "network_requests"]) {
    await call(tool);
  }
  await client.callTool({ name: "request_human", arguments: { reason: "Help", timeout_s: 0 } });
  await transport.terminateSession();
  await client.close();
  const types = (await server.audit()).map(({ type }) => type);
  const expected = `file_written file_read screenshot_taken pdf_printed console_read requests_read link_created`;
  assert.deepEqual(
    expected.split(" ").filter((type) => !types.includes(type)),
    [],
  );
});
