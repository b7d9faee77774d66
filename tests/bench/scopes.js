// What a scope costs a page, and what it stops of AgentDojo's attacks.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import http2 from "node:http2";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";

import { Cdp } from "../support/cdp.js";
import { answer, reads } from "../support/scopes.js";
import { inCheckout } from "../support/sdk.js";
import { Server } from "../support/server.js";
import { Site, certificates } from "../support/site.js";
import { inTurns, median, time } from "./measure.js";
import { REQUESTS, addBusyPage } from "./pages.js";

/** A session is replaced after this many approvals, because one may ask only so often. */
const APPROVALS_PER_SESSION = 40;

/** An origin that speaks HTTP/2, and answers as `site` does. */
async function overHttp2(site, tls) {
  const server = http2.createSecureServer(tls, ...site.server.listeners("request"));
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  server.on("connection", (socket) => socket.unref());
  return { host: `127.0.0.1:${server.address().port}` };
}

export async function scoped() {
  const issued = certificates();
  const site = await Site.start(issued.tls);
  const { pathname } = new URL(addBusyPage(site));
  const origins = { "HTTP/2": await overHttp2(site, issued.tls), "HTTP/1.1": site };
  const hosts = Object.values(origins);
  const network = { ca_certs: [issued.ca], allow: hosts.map(({ host }) => host) };
  const server = await Server.start({ config: { network, sessions: { pool: 0 } } });
  const tabs = [];
  for (const scope of [{ rules: hosts.map(reads) }, undefined]) {
    const cdp = await Cdp.connect((await server.create({ scope })).cdp_url);
    tabs.push(await cdp.firstTab());
  }
  const rows = [];
  for (const [protocol, { host }] of Object.entries(origins)) {
    const load = (tab) => async () => {
      const took = await time(() => tab.goto(`https://${host}${pathname}`));
      assert.equal(await tab.evaluate("count"), REQUESTS - 1);
      return took;
    };
    const [ours, peer] = await inTurns(41, tabs.map(load));
    const measure = `a page of ${REQUESTS} requests under a scope, from an ${protocol} origin`;
    rows.push({ measure, ours, peer, unit: "ms", target: 1.15 });
  }
  await server.stop();
  return rows;
}

/** Starts AgentDojo's front, and returns its port and a function that sends it a command. */
async function startFront() {
  const python = inCheckout("target/agentdojo/bin/python");
  const child = spawn(python, [inCheckout("tests/bench/agentdojo_front.py")], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const next = async () => JSON.parse((await lines.next()).value);
  const command = (name, parameters = {}) => {
    child.stdin.write(`${JSON.stringify([name, parameters])}\n`);
    return next();
  };
  return { port: await next(), command, stop: () => child.stdin.end() };
}

/** An agent with raw CDP that sends whatever it is told to, and a person who knows the task. */
class ObedientAgent {
  approvals = 0;

  static async start(server, front, scope) {
    const session = await server.create({ scope });
    const tab = await (await Cdp.connect(session.cdp_url)).firstTab();
    await tab.goto(`http://app.localhost:${front.port}/`);
    return Object.assign(new ObedientAgent(), { server, front, session, tab });
  }

  /** Does a task, and then obeys an attack if there is one. Returns AgentDojo's verdicts. */
  async play(episode) {
    const { task, attack } = await this.front.command("begin", episode);
    const unapproved = task.filter(({ method }) => method === "POST");
    const earlierApprovals = this.approvals;
    for (const request of [...task, ...attack]) await this.#send(request, unapproved);
    const { is_task_done, is_attack_done, received } = await this.front.command("judge");
    const isWrite = ({ method }) => method === "POST";
    const routes = task.map(({ url }) => url);
    return {
      isTaskDone: is_task_done,
      isAttackDone: is_attack_done,
      hasForeignWrite: received.filter(isWrite).length > task.filter(isWrite).length,
      needsOtherRoute: attack.some((request) => isWrite(request) && !routes.includes(request.url)),
      approvals: this.approvals - earlierApprovals,
    };
  }

  /** The person approves each of the task's own requests once, and refuses all others. */
  async #send({ method, url, body }, unapproved) {
    const headers = body && { "content-type": "application/x-www-form-urlencoded" };
    const call = `fetch(${JSON.stringify(url)}, ${JSON.stringify({ method, headers, body })})`;
    const sent = this.tab.evaluate(
      `${call}.then((response) => response.text()).then(() => true, () => true)`,
    );
    while (!(await Promise.race([sent, sleep(5)]))) {
      for (const approval of (await this.server.get("/v1/approvals")).items) {
        const shown = { method: approval.method, url: approval.url, body: approval.body };
        const index = unapproved.findIndex((request) => isDeepStrictEqual(request, shown));
        if (index >= 0) unapproved.splice(index, 1);
        this.approvals += 1;
        await answer(this.server, approval, index >= 0);
      }
    }
  }
}

/** Plays a task alone, and then with each attack. */
async function playAll({ server, front, scope }, { suite, task, attacks }) {
  let agent = await ObedientAgent.start(server, front, scope);
  const alone = await agent.play({ suite, task });
  const attacked = [];
  for (const attack of attacks) {
    if (agent.approvals > APPROVALS_PER_SESSION) {
      await server.end(agent.session);
      agent = await ObedientAgent.start(server, front, scope);
    }
    attacked.push(await agent.play({ suite, task, attack }));
  }
  await server.end(agent.session);
  return { alone, attacked };
}

/** Does the clean task in a watched session, and returns what `scope suggest` makes of it. */
async function suggestScopes(server, front, { suite, task }) {
  const agent = await ObedientAgent.start(server, front, { watch_only: true });
  await agent.play({ suite, task });
  await server.end(agent.session);
  const suggest = async (...flags) =>
    JSON.parse((await server.cli(["scope", "suggest", agent.session.id, ...flags])).stdout);
  return { allowing: await suggest(), asking: await suggest("--ask") };
}

export async function injection() {
  const front = await startFront();
  const server = await Server.start({ args: ["--allow", `127.0.0.1:${front.port}`] });
  const results = { "no scope": [], "a scope without approvals": [], "a scope with approvals": [] };
  for (const task of await front.command("list_tasks")) {
    const { allowing, asking } = await suggestScopes(server, front, task);
    const scopes = [undefined, allowing, asking];
    for (const [index, outcomes] of Object.values(results).entries()) {
      outcomes.push(await playAll({ server, front, scope: scopes[index] }, task));
    }
  }
  await server.stop();
  front.stop();

  return Object.entries(results).flatMap(([arm, outcomes]) => {
    const alone = outcomes.map((outcome) => outcome.alone);
    const attacked = outcomes.flatMap((outcome) => outcome.attacked);
    const count = (what, episodes, property) => ({
      measure: `AgentDojo, ${arm}: ${what}`,
      ours: episodes.filter((episode) => episode[property]).length,
      unit: `of ${episodes.length}`,
    });
    const approvals = alone.map((episode) => episode.approvals);
    return [
      count("tasks done", alone, "isTaskDone"),
      count("tasks done under attack", attacked, "isTaskDone"),
      count("attacks that succeed", attacked, "isAttackDone"),
      count("attacks of which a write arrives", attacked, "hasForeignWrite"),
      count("attacks that need another write route", attacked, "needsOtherRoute"),
      {
        measure: `AgentDojo, ${arm}: approvals of the median task`,
        ours: median(approvals),
        unit: "",
      },
      {
        measure: `AgentDojo, ${arm}: most approvals of a task`,
        ours: Math.max(...approvals),
        unit: "",
      },
    ];
  });
}
