// Clients that send rubbish, stop half way or do not read get an answer or are dropped, and cost
// other clients nothing.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import net from "node:net";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import WebSocket from "ws";

import { Cdp } from "./support/cdp.js";
import { read } from "./support/host.js";
import { Server, binary } from "./support/server.js";
import { eventually } from "./support/wait.js";

const SEND_TIMEOUT_S = 2;
const server = await Server.start({
  config: { sessions: { keepalive_s: 1, send_timeout_s: SEND_TIMEOUT_S } },
});
after(() => server.stop());

const request = (id, method, params) => JSON.stringify({ jsonrpc: "2.0", id, method, params });
const callTool = (id, name, args) => request(id, "tools/call", { name, arguments: args });
const INITIALIZE = request("start", "initialize", {
  protocolVersion: "2025-11-25",
  capabilities: {},
  clientInfo: { name: "test", version: "1" },
});

/** Messages that no handler can take, each with the id and the code of its answer. */
const RUBBISH = [
  ["{not json", undefined, -32700],
  ["[1]", undefined, -32600],
  ['{"jsonrpc": "2.0", "id": 1}', 1, -32600],
  [request(2, "tools/call", 5), 2, -32602],
  [request(3, "tools/call", { name: 7 }), 3, -32602],
  [callTool(4, "browser_type", "text"), 4, -32602],
  [callTool(5, "browser_type", { target: "e1", text: "😀".slice(0, 1) }), 5, -32602],
  [request(6, "no/such"), 6, -32601],
  [callTool("big", "add", { a: [0] }).replace("[0]", `[${2n ** 64n + 1n}]`), "big", -32602],
];

async function mcpSocket(t, key = server.key) {
  const socket = new WebSocket(`${server.url.replace("http", "ws")}/mcp?token=${key}`);
  t.after(() => socket.terminate());
  const answers = [];
  socket.on("message", (data) => answers.push(JSON.parse(data)));
  await once(socket, "open");
  socket.on("error", () => {});
  const ask = (message) => {
    socket.send(message);
    return eventually(() => answers.shift(), 10);
  };
  return { socket, answers, ask };
}

/** A plain connection that has sent `text`, and reads nothing. */
async function rawClient(t, text) {
  const socket = net.connect(server.port, "127.0.0.1");
  t.after(() => socket.destroy());
  await once(socket, "connect");
  socket.on("error", () => {}).write(text);
  return socket;
}

/** Whether the server's end of a client's connection is still open, by the kernel's account. */
function isOpenOnServer(localPort) {
  const hex = (port) => Number(port).toString(16).toUpperCase().padStart(4, "0");
  return new RegExp(`:${hex(server.port)} \\w+:${hex(localPort)} 01`).test(read("/proc/net/tcp"));
}

const residentMiB = () =>
  read(`/proc/${server.process.pid}/status`).match(/RssAnon:\s+(\d+)/)[1] / 1024;

test("an MCP socket answers every bad message, goes on, and is pinged", async (t) => {
  const { socket, ask } = await mcpSocket(t);
  assert.equal((await ask(request(0, "initialize", { capabilities: 1 }))).error.code, -32602);
  assert.ok((await ask(INITIALIZE)).result);
  for (const [message, id, code] of RUBBISH) {
    const answer = await ask(message);
    assert.deepEqual([answer.id, answer.error?.code], [id, code], message);
  }
  assert.ok((await ask(request(9, "tools/list"))).result.tools.length > 20);
  await once(socket, "ping", { signal: AbortSignal.timeout(10_000) });
});

test("so does glovebox mcp, also for bytes that are no text and a message over the limit", async (t) => {
  const env = { GLOVEBOX_URL: server.url, GLOVEBOX_API_KEY: server.key };
  const child = spawn(binary, ["mcp"], { env, stdio: ["pipe", "pipe", "inherit"] });
  t.after(() => child.kill());
  const answers = [];
  createInterface(child.stdout).on("line", (line) => answers.push(JSON.parse(line)));
  const ask = (message) => {
    child.stdin.write(message);
    child.stdin.write("\r\n\n");
    return eventually(() => answers.shift(), 10);
  };
  assert.ok((await ask(INITIALIZE)).result);
  const huge = callTool(7, "browser_files", { path: "a", text: "x".repeat(13 << 20) });
  for (const [message, id, code] of [
    ...RUBBISH,
    [Buffer.of(0xff), undefined, -32700],
    [huge, 7, -32600],
  ]) {
    const answer = await ask(message);
    assert.deepEqual([answer.id, answer.error?.code], [id, code]);
  }
  assert.deepEqual((await ask(request(8, "ping"))).result, {});
});

test("calls that are sent all at once are all answered, unless they are cancelled", async (t) => {
  const { socket, answers, ask } = await mcpSocket(t);
  await ask(INITIALIZE);
  for (let id = 0; id < 20; id++) socket.send(callTool(id, "browser_wait_for", { time: 100 }));
  assert.equal((await ask(request("alive", "ping"))).id, "alive");
  for (let id = 0; id < 20; id++) {
    socket.send(request(undefined, "notifications/cancelled", { requestId: id }));
  }
  for (let id = 100; id < 500; id++) socket.send(callTool(id, "browser_files", {}));
  await eventually(
    () => answers.filter(({ id, result }) => id >= 100 && !result.isError).length === 400,
  );
});

test("an MCP client that does not read takes little memory, and is dropped", async (t) => {
  const { socket, ask } = await mcpSocket(t);
  await ask(INITIALIZE);
  const { localPort } = socket._socket;
  const before = residentMiB();
  socket.pause();
  for (let id = 0; id < 10_000; id++) socket.send(request(id, "tools/list"));
  await eventually(() => {
    assert.ok(residentMiB() - before < 40, `it grew by ${residentMiB() - before} MiB`);
    return !isOpenOnServer(localPort);
  });
});

test("one key's MCP sockets are capped, and leave room for another's", async (t) => {
  const { key } = await server.newKey();
  for (let batch = 0; batch < 16; batch++) {
    await Promise.all(Array.from({ length: 64 }, () => mcpSocket(t, key)));
  }
  await assert.rejects(mcpSocket(t, key), /429/);
  await mcpSocket(t);
});

test("half-sent requests without a key keep nobody out, and cut nobody off", async (t) => {
  const session = await server.create();
  t.after(() => server.end(session));
  const upload = await rawClient(
    t,
    `PUT /v1/sessions/${session.id}/files/a?token=${server.key} HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n1`,
  );
  for (let batch = 0; batch < 44; batch++) {
    await Promise.all(
      Array.from({ length: 100 }, () => rawClient(t, "GET /healthz HTTP/1.1\r\nHo")),
    );
  }
  const answerTo = async (socket) =>
    String(await once(socket, "data", { signal: AbortSignal.timeout(10_000) }));
  for (const path of ["/healthz", `/v1/status?token=${server.key}`]) {
    assert.match(
      await answerTo(await rawClient(t, `GET ${path} HTTP/1.1\r\nHost: a\r\n\r\n`)),
      /^HTTP\/1.1 200/,
    );
  }
  upload.write("2");
  assert.match(await answerTo(upload), /^HTTP\/1.1 201/);
});

test("a session's token cannot keep more than its share of connections busy", async (t) => {
  const session = await server.create();
  t.after(() => server.end(session));
  const head = `POST /v1/sessions/${session.id}/actions?token=${session.token} HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n`;
  const status = async (caller) =>
    (await caller.request("GET", `/v1/sessions/${session.id}`)).status;
  const stalled = [];
  await eventually(async () => {
    stalled.push(...(await Promise.all(Array.from({ length: 32 }, () => rawClient(t, head)))));
    assert.ok(stalled.length < 400, "the token was never refused");
    return (await status(server.as(session.token))) === 429;
  });
  assert.equal(await status(server), 200);
  stalled.forEach((socket) => socket.destroy());
  await eventually(async () => (await status(server.as(session.token))) === 200);
});

test("a reader of a file that stalls is dropped; a slow one and a stopped CDP client are not", async (t) => {
  const session = await server.create();
  t.after(() => server.end(session));
  const path = `/v1/sessions/${session.id}/files/big`;
  assert.equal((await server.request("PUT", path, { body: "x".repeat(24 << 20) })).status, 201);
  const head = `GET ${path}?token=${server.key} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n`;

  const cdp = await Cdp.connect(session.cdp_url);
  const tab = await cdp.newTab();
  cdp.socket.pause();
  const large = tab.evaluate(`"x".repeat(16 << 20)`);
  const stalled = await rawClient(t, head);

  let received = 0;
  const slowUntil = Date.now() + SEND_TIMEOUT_S * 2500;
  for await (const chunk of await rawClient(t, head)) {
    received += chunk.length;
    if (Date.now() < slowUntil) await sleep(50);
  }
  assert.ok(received > 24 << 20);
  await eventually(() => !isOpenOnServer(stalled.localPort), 15);
  cdp.socket.resume();
  assert.equal((await large).length, 16 << 20);
  await cdp.close();
});
