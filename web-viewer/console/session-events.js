// Reads a session's events, and later only those that are new.

export class EventReader {
  /** @type {SessionEvent[]} */
  all = [];
  #api;
  #id;
  /** The cursor of the last page, which is the only one that can grow. */
  #cursor = "";
  /** How many events come before that page. */
  #before = 0;

  /**
   * @param {import("./api.js").Api} api
   * @param {string} id
   */
  constructor(api, id) {
    this.#api = api;
    this.#id = id;
  }

  /** Adds the new events to `all`, and returns them. Calls may overlap. */
  async readNew() {
    const known = this.all.length;
    for (;;) {
      const before = this.#before;
      /** @type {Listing<SessionEvent>} */
      const page = await this.#api.get(`sessions/${this.#id}/events?limit=1000${this.#cursor}`);
      this.all.push(...page.items.slice(this.all.length - before));
      if (!page.next_cursor) return this.all.slice(known);
      this.#cursor = `&cursor=${page.next_cursor}`;
      this.#before = before + page.items.length;
    }
  }
}
