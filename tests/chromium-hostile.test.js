// `glovebox-chromium` against a server that lies. The server is this file's own mock.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, readdirSync, symlinkSync, writeFileSync, mkdirSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import { join } from "node:path";
import { test } from "node:test";

import { WebSocketServer, createWebSocketStream } from "ws";

import { StandIn, environment } from "./support/chromium.js";
import { scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const ID = `ses_${"0".repeat(20)}`;

/** Answers every command with success, and every download with the four bytes `evil`. */
async function startMock(t) {
  const mock = { key: "unused", uploads: [], browsers: [] };
  const server = http.createServer((request, response) => {
    const answer = (json) => request.resume().on("end", () => response.end(JSON.stringify(json)));
    if (request.url === "/v1/sessions") return answer({ id: ID, idle_timeout_s: 300 });
    if (request.url.includes("/files/")) return response.end("evil, and more than it has said");
    if (request.url.includes("/uploads/")) mock.uploads.push(decodeURIComponent(request.url));
    answer({ name: "../../a", state: "saved", path: "/home/agent/uploads/0/a", size: 4 });
  });
  new WebSocketServer({ server }).on("connection", (socket, { url }) => {
    socket.on("error", () => {});
    if (url.includes("/tunnel")) {
      const createConnection = () => createWebSocketStream(socket).on("error", () => {});
      mock.tunnel = http2.connect("http://client", { createConnection }).on("error", () => {});
      return;
    }
    mock.browsers.push(socket);
    socket.on("message", (text) => socket.send(`{"id":${JSON.parse(text).id},"result":{}}`));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  t.after(() => server.closeAllConnections());
  mock.url = `http://127.0.0.1:${server.address().port}`;
  // The method comes last and has an escape, as no Chromium would write it.
  mock.announce = (method, params) => {
    const event = `{"params":${JSON.stringify(params)},"method":"\\u0042rowser.${method}"}`;
    mock.browsers.forEach((socket) => socket.send(event));
  };
  return mock;
}

test("a download is written only inside the folder that the client has named", async (t) => {
  const mock = await startMock(t);
  const outer = scratch();
  const folder = join(outer, "downloads");
  mkdirSync(folder);
  writeFileSync(join(outer, "canary"), "mine");
  symlinkSync(join(outer, "canary"), join(folder, "link"));
  const cdp = await (await StandIn.during(t, [], environment(mock))).connect();
  await cdp.send("Browser.setDownloadBehavior", { behavior: "allow", downloadPath: folder });
  const heard = [];
  cdp.on("Browser.downloadWillBegin", ({ suggestedFilename }) => heard.push(suggestedFilename));
  cdp.on("Browser.downloadProgress", ({ filePath }) => heard.push(filePath));

  for (const [guid, suggestedFilename] of [
    ["../canary", "plain"],
    ["a1", "../canary"],
    ["a2", "link"],
  ]) {
    mock.announce("downloadWillBegin", { guid, suggestedFilename });
    mock.announce("downloadProgress", {
      guid,
      state: "completed",
      filePath: join(outer, "canary"),
    });
  }
  await eventually(() => heard.length === 4);
  const names = ["_canary", "link"];
  assert.deepEqual(heard.sort(), [...names.map((name) => join(folder, name)), ...names]);
  assert.deepEqual([readdirSync(outer), readdirSync(folder)], [["canary", "downloads"], names]);
  const content = (...path) => readFileSync(join(...path), "utf8");
  assert.deepEqual([content(outer, "canary"), content(folder, "link")], ["mine", "evil"]);
});

test("a file is read only if the client has named it", async (t) => {
  const mock = await startMock(t);
  const outer = scratch();
  const canary = join(outer, "canary");
  writeFileSync(canary, "mine");
  const cdp = await (await StandIn.during(t, [], environment(mock))).connect();
  const command = { id: 1, method: "DOM.setFileInputFiles", params: { files: [canary] } };
  mock.browsers.forEach((socket) => socket.send(JSON.stringify(command)));
  // A client sends back the data of a drag as the server has told it.
  await cdp.send("Input.dispatchDragEvent", { type: "drop", data: { files: [canary] } });
  const folder = join(outer, "folder");
  mkdirSync(folder);
  symlinkSync(canary, join(folder, "link"));
  const withLink = cdp.send("DOM.setFileInputFiles", { files: [folder] });
  await assert.rejects(withLink, /folder\/link is a link to something outside the folder/);
  assert.deepEqual(mock.uploads, []);
  await cdp.send("DOM.setFileInputFiles", { files: [canary] });
  assert.match(mock.uploads.join(), /uploads\/0\/canary\?modified=/);
});

test("the tunnel opens only listed addresses, and proxies that the client has named", async (t) => {
  const mock = await startMock(t);
  const listed = await Site.start();
  const proxy = await Site.start();
  const canary = await Site.start();
  const browser = await StandIn.during(t, [], environment(mock, { GLOVEBOX_EXPOSE: listed.host }));
  const status = async (authority) => {
    const stream = mock.tunnel.request({ ":method": "CONNECT", ":authority": authority });
    const [headers] = await once(
      stream.on("error", () => {}),
      "response",
    );
    stream.close();
    return headers[":status"];
  };
  const statuses = () => Promise.all([listed, proxy, canary].map(({ host }) => status(host)));
  assert.deepEqual(await statuses(), [200, 403, 403]);
  await (await browser.connect()).send("Target.createBrowserContext", { proxyServer: proxy.host });
  assert.deepEqual(await statuses(), [200, 200, 403]);
  assert.equal(canary.connections, 0);
});

test("a second signal ends it while the server does not answer", async (t) => {
  const mock = await startMock(t);
  const browser = await StandIn.during(t, [], environment(mock));
  const [control] = mock.browsers;
  control.removeAllListeners("message");
  browser.process.kill("SIGTERM");
  await once(control, "message");
  await eventually(() => browser.exit !== undefined || !browser.process.kill("SIGTERM"));
  assert.match(browser.stderr, /a signal came while the browser was closing/);
});
