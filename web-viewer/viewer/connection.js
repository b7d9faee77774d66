// The viewer's WebSocket, which comes back by itself until the server says that it is over.

const RETRY_MS = [100, 500, 1000, 1000, 1000, 2000, 2000, 4000];

/** The server says something every five seconds, so this long without a word is a dead connection. */
const SILENCE_MS = 15_000;

/** How often a paused session is asked about. */
const PAUSED_MS = 2000;

export class Connection {
  #watchdog = 0;
  /** @type {WebSocket | undefined} */
  #socket;
  #events = new EventTarget();
  #failures = 0;
  #isOver = false;
  /** @type {Messages["dropped"]["cause"]} */
  #cause = "connection";
  #hasOpened = false;
  #base;
  #token;
  #viewerId;

  /** @param {{session: string, token: string, viewerId: string}} identity */
  constructor({ session, token, viewerId }) {
    this.#base = new URL(`v1/sessions/${encodeURIComponent(session)}/viewer`, location.href).href;
    this.#token = token;
    this.#viewerId = viewerId;
    this.on("hello", () => {
      this.#failures = 0;
      this.#hasOpened = true;
      this.#cause = "connection";
    });
    this.on("rolled_back", () => (this.#cause = "rollback"));
    this.on("closed", () => (this.#isOver = true));
    // A socket that was opened on another network is dead, and may not notice for minutes.
    addEventListener("online", () => this.reconnect());
  }

  /**
   * @template {keyof Messages} Type
   * @param {Type} type
   * @param {(message: Messages[Type]) => unknown} handler
   */
  on(type, handler) {
    this.#events.addEventListener(type, (event) => {
      handler(/** @type {CustomEvent} */ (event).detail);
    });
  }

  open() {
    this.#closeSocket();
    this.#isOver = false;
    this.#hasOpened = false;
    const query = new URLSearchParams({ token: this.#token, viewer_id: this.#viewerId });
    const socket = new WebSocket(`${this.#base.replace("http", "ws")}?${query}`);
    this.#socket = socket;
    socket.binaryType = "arraybuffer";
    const expectMore = () => {
      clearTimeout(this.#watchdog);
      this.#watchdog = setTimeout(() => this.reconnect(), SILENCE_MS);
    };
    expectMore();
    socket.onmessage = ({ data }) => {
      expectMore();
      if (typeof data === "string") {
        const message = JSON.parse(data);
        return this.#emit(message.type, message);
      }
      const bytes = new Uint8Array(data);
      this.#emit("frame", { isKey: bytes[0] === 1, data: bytes.subarray(1) });
    };
    socket.onclose = () => this.reconnect();
  }

  /** Gives up on the socket, if there is one, and opens another. */
  reconnect() {
    if (!this.#socket) return;
    this.#closeSocket();
    if (this.#isOver) return;
    this.#emit("dropped", { cause: this.#cause });
    if (this.#hasOpened) this.#openLater();
    else this.#findCause();
  }

  /**
   * @param {string} type
   * @param {object} [fields]
   */
  send(type, fields) {
    if (this.#socket?.readyState !== WebSocket.OPEN) return;
    // Half of a surrogate pair is not text, and the server would refuse the whole message.
    const text = JSON.stringify({ type, ...fields }, (_, value) =>
      typeof value === "string" ? value.toWellFormed() : value,
    );
    this.#socket.send(text);
  }

  /**
   * Acts in the page.
   *
   * @param {string} type
   * @param {object} [fields]
   */
  perform(type, fields) {
    this.send("input", { gesture: { type, ...fields } });
  }

  /** @param {File} file */
  async upload(file) {
    const url = `${this.#base}/files/${encodeURIComponent(file.name)}`;
    const response = await fetch(url, { method: "PUT", headers: this.#headers(), body: file });
    if (!response.ok) throw new Error((await response.json()).detail);
  }

  /** @type {(path: string) => string} Returns the URL of a download among the session's files. */
  downloadUrl(path) {
    const escaped = path.split("/").map(encodeURIComponent).join("/");
    return `${this.#base}/downloads/${escaped}?token=${encodeURIComponent(this.#token)}`;
  }

  #closeSocket() {
    clearTimeout(this.#watchdog);
    if (!this.#socket) return;
    this.#socket.onmessage = null;
    this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = undefined;
  }

  #openLater() {
    setTimeout(() => this.open(), RETRY_MS[Math.min(this.#failures++, RETRY_MS.length - 1)]);
  }

  #headers() {
    return { authorization: `Bearer ${this.#token}` };
  }

  /**
   * @param {string} type
   * @param {object} detail
   */
  #emit(type, detail) {
    this.#events.dispatchEvent(new CustomEvent(type, { detail }));
  }

  /** Opens again once the session is no longer paused. */
  async #awaitResumption() {
    await new Promise((resolve) => setTimeout(resolve, PAUSED_MS));
    const status = await fetch(this.#base, { headers: this.#headers() }).then(
      (response) => response.status,
      () => undefined,
    );
    if (status === undefined || status === 409) this.#awaitResumption();
    else this.open();
  }

  /** A page cannot read why its WebSocket was refused, but it can ask the same URL over HTTP. */
  async #findCause() {
    try {
      const signal = AbortSignal.timeout(5000);
      const response = await fetch(this.#base, { headers: this.#headers(), signal });
      if (response.status < 500 && response.status !== 426) {
        const problem = await response.json();
        if (problem.code === "session_paused") this.#awaitResumption();
        const end_reason = problem.detail.match(/\((\w+)\)/)?.[1];
        const isRateLimited = problem.code === "rate_limited";
        if (!isRateLimited) return this.#emit("closed", { ...problem, end_reason });
      }
      this.#cause = response.status < 500 ? "connection" : "server";
    } catch {
      this.#cause = "server";
    }
    this.#emit("dropped", { cause: this.#cause });
    this.#openLater();
  }
}
