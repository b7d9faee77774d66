// The viewer's WebSocket, which comes back by itself until the server says that it is over.

const RETRY_MS = [300, 1000, 2000, 4000];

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
  #base;
  #token;

  /**
   * @param {string} session
   * @param {string} token
   */
  constructor(session, token) {
    this.#base = new URL(`v1/sessions/${encodeURIComponent(session)}/viewer`, location.href).href;
    this.#token = token;
    this.on("hello", () => (this.#failures = 0));
    this.on("closed", () => (this.#isOver = true));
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
    this.#isOver = false;
    if (this.#socket) this.#socket.onclose = null;
    const url = `${this.#base.replace("http", "ws")}?token=${encodeURIComponent(this.#token)}`;
    const socket = (this.#socket = new WebSocket(url));
    socket.binaryType = "arraybuffer";
    const abandon = () => {
      clearTimeout(this.#watchdog);
      socket.onmessage = socket.onclose = null;
      socket.close();
      if (!this.#isOver) this.#recover();
    };
    const expectMore = () => {
      clearTimeout(this.#watchdog);
      this.#watchdog = setTimeout(abandon, SILENCE_MS);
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
    socket.onclose = abandon;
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
  async #await() {
    await new Promise((resolve) => setTimeout(resolve, PAUSED_MS));
    const status = await fetch(this.#base, { headers: this.#headers() }).then(
      (response) => response.status,
      () => undefined,
    );
    if (status === undefined || status === 409) this.#await();
    else this.open();
  }

  /** A page cannot read why its WebSocket was refused, but it can ask the same URL over HTTP. */
  async #recover() {
    this.#emit("dropped", {});
    try {
      const signal = AbortSignal.timeout(5000);
      const response = await fetch(this.#base, { headers: this.#headers(), signal });
      if (response.status < 500 && response.status !== 426) {
        const problem = await response.json();
        if (problem.code === "session_paused") this.#await();
        const end_reason = problem.detail.match(/\((\w+)\)/)?.[1];
        return this.#emit("closed", { ...problem, end_reason });
      }
    } catch {
      // The server is out of reach, which may pass.
    }
    setTimeout(() => this.open(), RETRY_MS[Math.min(this.#failures++, RETRY_MS.length - 1)]);
  }
}
