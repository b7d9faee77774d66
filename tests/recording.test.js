// Recordings, as ffmpeg reads them.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Cdp } from "./support/cdp.js";
import { decode, fileOf, sizeOf, storesColour } from "./support/recording.js";
import { Server, scratch } from "./support/server.js";
import { Site } from "./support/site.js";
import { eventually } from "./support/wait.js";

const site = await Site.start();
const args = ["--allow", site.host];
const server = await Server.start({ args, config: { recordings: { max_mb: 1 } } });
after(() => server.stop());

/** A recorded session that has shown each of `colours`, and stored it. */
async function filmed(owner, colours) {
  const session = await owner.create({ record: true });
  const tab = await (await Cdp.connect(session.cdp_url)).newTab();
  for (const colour of colours) {
    await tab.goto(site.page(`<body style="background: ${colour}">`));
    await storesColour(owner, session, colour);
  }
  return { session, tab };
}

/** Fetches a session's recording, and checks that ffprobe accepts it. */
async function played(owner, { id }) {
  const response = await fetch((await owner.get(`/v1/sessions/${id}`)).recording_url);
  assert.equal(response.headers.get("content-type"), "video/mp4");
  const path = join(scratch(), "recording.mp4");
  writeFileSync(path, Buffer.from(await response.arrayBuffer()));
  const probe = spawnSync("ffprobe", [
    "-v",
    "warning",
    "-show_format",
    "-show_streams",
    "-show_frames",
    "-of",
    "json",
    path,
  ]);
  assert.deepEqual([probe.status, String(probe.stderr)], [0, ""]);
  const { streams, frames, format } = JSON.parse(probe.stdout);
  const { colours, errors } = decode(path);
  // The stream's width is that of the last frame which ffprobe happened to need.
  assert.deepEqual([streams[0].codec_name, frames[0].width, errors], ["h264", 1280, ""]);
  return { colours, seconds: Number(format.duration), bytes: sizeOf(path) };
}

test("a recording shows what the session did, for as long as it lasted", async () => {
  const { session, tab } = await filmed(server, ["red", "lime"]);
  await tab.send("Emulation.setDeviceMetricsOverride", {
    width: 600,
    height: 400,
    deviceScaleFactor: 1,
    mobile: false,
  });
  await tab.goto(site.page(`<body style="background: blue">`));
  await eventually(() => decode(fileOf(server, session)).colours.includes("blue"));
  await server.end(session);
  const { colours, seconds } = await played(server, session);
  assert.deepEqual(colours, ["red", "lime", "blue"]);
  const [[started], [ended]] = [
    await server.events(session, "recording_started"),
    await server.events(session, "session_ended"),
  ];
  assert.ok(
    Math.abs((Date.parse(ended.time) - Date.parse(started.time)) / 1000 - seconds) < 1,
    `${seconds}`,
  );
});

test("its URL serves ranges, opens nothing else, and goes when it is deleted", async () => {
  const { session } = await filmed(server, ["red"]);
  const route = `/v1/sessions/${session.id}`;
  const part = await fetch(session.recording_url, { headers: { range: "bytes=4-7" } });
  assert.deepEqual([part.status, await part.text()], [206, "ftyp"]);
  const token = new URL(session.recording_url).searchParams.get("token");
  assert.equal((await server.request("GET", route, { token })).status, 403);
  assert.equal((await server.request("DELETE", `${route}/recording`, { token })).status, 403);
  assert.match((await server.request("DELETE", `${route}/recording`)).body.detail, /end it first/);

  await server.end(session);
  assert.equal((await server.request("DELETE", `${route}/recording`)).status, 204);
  assert.equal((await server.get(route)).recording_url, null);
  assert.equal((await fetch(session.recording_url)).status, 404);
  const unrecorded = await server.create();
  await server.end(unrecorded);
  assert.equal(unrecorded.recording_url, null);
});

test("it plays after its browser has crashed", async () => {
  const { session, tab } = await filmed(server, ["red", "blue"]);
  tab.cdp.send("Browser.crash").catch(() => {});
  assert.equal((await server.ended(session)).end_reason, "browser_crashed");
  assert.deepEqual((await played(server, session)).colours, ["red", "blue"]);
});

test("it plays after the server was killed, until its retention is over", async (t) => {
  const first = await Server.start({ args });
  const { session, tab } = await filmed(first, ["lime"]);
  await tab.goto(site.page(`<body style="background: red">`));
  // What is older than this must survive.
  await sleep(3000);
  await first.crash({ launcherToo: false });
  const second = await Server.start({ dataDir: first.dataDir });
  assert.deepEqual((await played(second, session)).colours, ["lime", "red"]);
  await second.stop();

  const third = await Server.during(t, {
    dataDir: first.dataDir,
    config: { recordings: { retention_s: 0 } },
  });
  await eventually(() => !existsSync(fileOf(third, session)));
  assert.equal((await third.get(`/v1/sessions/${session.id}`)).recording_url, null);
});

test("at its size limit it stops, says so, and the session goes on", async (t) => {
  const { session, tab } = await filmed(server, ["red"]);
  t.after(() => server.end(session));
  await tab.goto(site.url("/noise.html"));
  const stopped = await eventually(
    async () => (await server.events(session, "recording_stopped"))[0],
  );
  assert.equal(stopped.rule, "recordings.max_mb");
  const { colours, bytes } = await played(server, session);
  assert.ok(bytes <= 1 << 20 && colours[0] === "red");
  assert.equal(await tab.evaluate("1"), 1);
});
