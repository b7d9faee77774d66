// A session as an agent uses it over REST.

import assert from "node:assert/strict";

/** The ref on the one line of `text` that contains `words`. */
export function refOf(text, words) {
  const lines = text.split("\n").filter((line) => line.includes(words) && line.includes("[ref="));
  assert.equal(lines.length, 1, `${lines.length} lines have ${words} and a ref in:\n${text}`);
  return lines[0].match(/\[ref=(e\d+)\]/)[1];
}

export class Agent {
  /** A session that ends with the test `t`. */
  static async start(t, server, site, options) {
    const session = await server.create(options);
    t.after(() => server.end(session));
    return Object.assign(new Agent(), {
      server,
      site,
      session,
      route: `/v1/sessions/${session.id}`,
    });
  }

  /** Loads a page with this body, and returns its snapshot. */
  async show(html) {
    return (await this.act({ type: "navigate", url: this.site.page(html) })).changes;
  }

  snapshot(query = {}) {
    return this.server.get(`${this.route}/snapshot?${new URLSearchParams(query)}`);
  }

  async text(query) {
    return (await this.snapshot(query)).text;
  }

  async ref(words) {
    return refOf(await this.text(), words);
  }

  async act(action) {
    const { status, body } = await this.attempt(action);
    assert.equal(status, 200, JSON.stringify(body));
    return body;
  }

  /** Expects `action` to fail with `code`, and returns the problem's detail. */
  async refused(action, code) {
    const { body } = await this.attempt({ timeout_ms: 400, ...action });
    assert.equal(body.code, code, JSON.stringify(body));
    return body.detail;
  }

  attempt(body) {
    return this.server.request("POST", `${this.route}/actions`, { body });
  }

  async click(words, more) {
    return this.act({ type: "click", ref: await this.ref(words), ...more });
  }

  async evaluate(expression) {
    return (await this.act({ type: "evaluate", expression })).result;
  }

  /** `verb` is `pause` or `resume`. */
  async turn(verb) {
    const { status, body } = await this.server.request("POST", `${this.route}/${verb}`);
    assert.deepEqual(
      [status, body.state],
      [200, verb === "pause" ? "paused" : "running"],
      JSON.stringify(body),
    );
    return body;
  }

  /** Sends or fetches raw bytes. */
  raw(path, options = {}) {
    const headers = { authorization: `Bearer ${this.session.token}` };
    return fetch(`${this.server.url}${this.route}/${path}`, {
      headers,
      duplex: "half",
      ...options,
    });
  }
}
