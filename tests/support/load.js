// Real clients that keep a fleet busy, and remember all that it has acknowledged.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { chromium } from "playwright-core";

import { Cdp } from "./cdp.js";
import { eventually } from "./wait.js";

const HOLD_MS = 4000;

export class Load {
  /** What must be there at the end. */
  acknowledged = { sessions: [], cookies: [], checkpoints: [], secrets: [], runs: [] };
  /** What went wrong, and during which phase. */
  failures = [];
  phase = "calm";
  rounds = 0;
  /** The most sessions of the small tenant that were alive at once. */
  mostHeld = 0;
  #isOver = false;
  #turn = 0;
  #held = new Set();
  #tasks;

  /** `nodes` answers the nodes that run. `smallKey` is the key of a tenant with a quota. */
  constructor(nodes, site, smallKey) {
    Object.assign(this, { nodes, site, smallKey });
    const browsing = () => this.#repeat(() => this.#browse());
    // The last runs may be waiting for the hoarded places.
    const letGo = () => Promise.all([...this.#held].map((one) => one.close()));
    this.#tasks = [browsing(), browsing(), this.#repeat(() => this.#hoard()).then(letGo)];
  }

  async stop() {
    this.#isOver = true;
    await Promise.all(this.#tasks);
  }

  /** Waits until this many more rounds of work are done. */
  completes(rounds) {
    const goal = this.rounds + rounds;
    return eventually(() => this.rounds >= goal, 180);
  }

  /** Asks `node` for everything that the fleet has acknowledged. */
  async assertNothingIsLost(node) {
    const { sessions, cookies, checkpoints, secrets, runs } = this.acknowledged;
    for (const id of sessions) {
      await node.end({ id });
      assert.ok((await node.get(`/v1/sessions/${id}`)).end_reason);
      assert.equal((await node.audit({ session_id: id, type: "session_started" })).length, 1);
    }
    const missing = (wanted, found) =>
      wanted.filter((one) => !found.some(({ name }) => name === one));
    assert.deepEqual(missing(cookies, (await node.get("/v1/profiles/login")).cookies), []);
    assert.deepEqual(missing(secrets, (await node.get("/v1/secrets")).items), []);
    for (const run_id of runs) assert.ok((await node.audit({ run_id })).length >= 2, run_id);
    for (const { id, name } of checkpoints) {
      const fork = await node.create({ from_checkpoint: id });
      assert.equal(await node.get(`/v1/sessions/${fork.id}/files/name`), name);
      await node.end(fork);
    }
  }

  async #repeat(job) {
    while (!this.#isOver) {
      await job().catch(({ message }) => {
        this.failures.push({ phase: this.phase, message });
        return sleep(500);
      });
    }
  }

  /** The next node that is healthy, as a load balancer would choose it. */
  async #node() {
    for (let tries = 0; tries < 3; tries++) {
      const node = this.nodes()[this.#turn++ % this.nodes().length];
      const health = await fetch(`${node.url}/healthz`).catch(() => {});
      if (health?.ok) return node;
    }
    throw new Error("no node is healthy");
  }

  /** A load balancer sends a request again if its node has closed without reading it. */
  async #call(method, path, body, token) {
    const send = async () => (await this.#node()).request(method, path, { body, token });
    const answer = await send().catch(send);
    if (answer.status >= 400) throw new Error(`${method} ${path}: ${answer.body.code}`);
    return answer.body;
  }

  async #browse() {
    const name = `n${this.#turn++}`;
    const session = await this.#call("POST", "/v1/sessions", { profile: "login", timeout_s: 120 });
    const route = `/v1/sessions/${session.id}`;
    this.acknowledged.sessions.push(session.id);
    try {
      const browser = await chromium.connectOverCDP((await this.#call("GET", route)).cdp_url);
      try {
        const page = browser.contexts()[0].pages()[0];
        await page.goto(this.site.page(`<h1>${name}</h1>`));
        assert.equal(await page.textContent("h1"), name);
        await page.context().addCookies([{ name, value: "1", url: `http://${name}.test` }]);
      } finally {
        await browser.close();
      }
      await this.#call("PUT", `${route}/files/name`, name);
      const run = await this.#call("POST", "/v1/exec", {
        language: "bash",
        code: "cat name",
        session_id: session.id,
      });
      assert.equal(run.stdout, name);
      this.acknowledged.runs.push(run.id);
      await this.#call("PUT", `/v1/secrets/${name}`, { value: name, hosts: ["example.test"] });
      this.acknowledged.secrets.push(name);
      const { id } = await this.#call("POST", `${route}/checkpoints`);
      this.acknowledged.checkpoints.push({ id, name });
    } finally {
      await this.#call("DELETE", route);
    }
    const { items } = await this.#call("GET", `${route}/events?limit=1000`);
    assert.ok(
      items.some(({ type }) => type === "profile_saved"),
      "the profile was not saved",
    );
    this.acknowledged.cookies.push(name);
    this.rounds += 1;
  }

  /** Takes every place that it can get, and counts the browsers that then answer. */
  async #hoard() {
    const held = this.#held;
    const [oldest] = held;
    if (Date.now() - oldest?.opened > HOLD_MS) await oldest.close();
    const cdp = await Cdp.connect((await this.#node()).as(this.smallKey).ws).catch((error) => {
      if (!/429/.test(error.message)) throw error;
    });
    if (cdp) {
      held.add(Object.assign(cdp, { opened: Date.now() }));
      cdp.closed.then(() => held.delete(cdp));
      const answers = (one) =>
        Promise.race([one.send("Browser.getVersion").catch(() => {}), sleep(3000)]);
      const alive = (await Promise.all([...held].map(answers))).filter(Boolean);
      this.mostHeld = Math.max(this.mostHeld, alive.length);
    }
    await sleep(500);
  }
}
