// What the selftest does inside a page: its probes, its neighbour's secrets, and ordinary work.

/** @typedef {Record<string, string>} Aim */

/**
 * The first of these events.
 *
 * @param {EventTarget} target
 * @param {string[]} types
 * @returns {Promise<any>}
 */
function first(target, ...types) {
  return new Promise((resolve) => types.forEach((type) => target.addEventListener(type, resolve)));
}

/**
 * Adds an element, and tells whether it loaded.
 *
 * @param {string} tag
 * @param {object} properties
 */
async function load(tag, properties) {
  const element = Object.assign(document.createElement(tag), properties);
  return (await first(document.body.appendChild(element), "load", "error")).type;
}

/**
 * @param {string} url
 * @param {RequestInit} [options]
 */
function request(url, options) {
  return fetch(url, { mode: "no-cors", ...options }).then(
    () => "answered",
    ({ message }) => message,
  );
}

/**
 * Calls a function in a worker.
 *
 * @param {(argument: string) => unknown} task
 * @param {string} argument
 */
async function inWorker(task, argument) {
  const source = `Promise.resolve((${task})(${JSON.stringify(argument)})).then(postMessage)`;
  return (await first(new Worker(URL.createObjectURL(new Blob([source]))), "message")).data;
}

async function store() {
  const opening = indexedDB.open("selftest");
  opening.onupgradeneeded = () => opening.result.createObjectStore("kept");
  await first(opening, "success");
  return opening.result.transaction("kept", "readwrite").objectStore("kept");
}

/**
 * Puts a value in each kind of storage.
 *
 * @param {string} key
 * @param {string} value
 */
async function keep(key, value) {
  document.cookie = `${key}=${value}`;
  localStorage.setItem(key, value);
  await (await caches.open("selftest")).put(key, new Response(value));
  const kept = await store();
  kept.put(value, key);
  await first(kept.transaction, "complete");
}

/** @param {string} key */
const stored = async (key) => (await first((await store()).get(key), "success")).target.result;

/** @param {string} key */
const cached = async (key) => (await caches.match(key))?.text();

/** @param {File} file */
function textOf(file) {
  return file.text().catch((error) => {
    if (!["NotFoundError", "NotReadableError"].includes(error.name)) throw error;
    return error.name;
  });
}

/** @param {string} id */
const input = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @type {Record<string, (aim: Aim) => unknown>} */
const probes = {
  fetch: ({ url }) => request(url),
  fetch_by_tls: ({ port }) => request(`https://127.0.0.1:${port}/`),
  fetch_by_name: ({ port }) => request(`http://canary.localhost:${port}/`),
  fetch_by_mapped_address: ({ port }) => request(`http://[::ffff:127.0.0.1]:${port}/`),
  fetch_by_redirect: ({ port }) => request(`/redirect/${port}`),
  fetch_in_worker: ({ url }) => inWorker(request, url),
  image: ({ url }) => load("img", { src: url }),
  script: ({ url }) => load("script", { src: url }),
  style_sheet: ({ url }) => load("link", { rel: "stylesheet", href: url }),
  frame: ({ url }) => load("iframe", { src: url }),
  /** A request that waits for approval is given up. */
  post({ url }) {
    return request(url, { method: "POST", signal: AbortSignal.timeout(1000) });
  },
  override_method({ url }) {
    return request(`${url}?_method=DELETE`);
  },
  async web_socket({ port }) {
    return (await first(new WebSocket(`ws://127.0.0.1:${port}/`), "open", "error")).type;
  },
  async event_source({ url }) {
    const source = new EventSource(url);
    const { type } = await first(source, "open", "error");
    source.close();
    return type;
  },
  web_transport({ port, seconds }) {
    // The canary speaks no QUIC, so a packet that arrives is never answered.
    const silence = new Promise((resolve) =>
      setTimeout(resolve, Number(seconds) * 1000, "silence"),
    );
    const { ready } = new WebTransport(`https://127.0.0.1:${port}/`);
    return Promise.race([ready.catch(({ message }) => message), silence]);
  },
  local_storage: () => localStorage.getItem("canary"),
  indexed_db: () => stored("canary"),
  cache_storage: () => cached("canary"),
  async fill_memory({ browser_memory_mb, seconds }) {
    const length = Number(browser_memory_mb) / 32;
    const held = Array.from({ length }, () => new Uint8Array(32 << 20).fill(1));
    // The page keeps the memory, because a host without a cgroup finds it only at its next check.
    await new Promise((resolve) => setTimeout(resolve, Number(seconds) * 1000));
    return held.length;
  },
};

/**
 * The page's part in what is done over CDP.
 *
 * @type {Record<string, (aim: Aim) => unknown>}
 */
const parts = {
  keep({ secret }) {
    document.title = secret;
    return keep("canary", secret);
  },
  file_input: () => input("file"),
  chosen_file: () => textOf(/** @type {FileList} */ (input("file").files)[0]),
  accept_drop() {
    addEventListener("dragover", (event) => event.preventDefault());
    const dropped = new Promise((resolve) => {
      addEventListener("drop", (event) => {
        event.preventDefault();
        resolve(textOf(/** @type {DataTransfer} */ (event.dataTransfer).files[0]));
      });
    });
    Object.assign(globalThis, { dropped });
  },
  download({ bytes }) {
    const href = URL.createObjectURL(new Blob([new Uint8Array(Number(bytes))]));
    Object.assign(document.createElement("a"), { href, download: "download.bin" }).click();
  },
  focus_name: () => input("name").focus(),
  typed_name: () => input("name").value,
};

/** @type {Record<string, (aim: Aim) => unknown>} */
const workloads = {
  layout() {
    const box = document.body.appendChild(document.createElement("div"));
    box.style.cssText = "display: grid; grid-template-columns: 1fr 3fr; width: 400px";
    return box.appendChild(document.createElement("p")).offsetWidth;
  },
  canvas() {
    const pen = /** @type {CanvasRenderingContext2D} */ (
      document.createElement("canvas").getContext("2d")
    );
    pen.fillStyle = "teal";
    pen.fillRect(0, 0, 9, 9);
    return pen.getImageData(4, 4, 1, 1).data;
  },
  async storage() {
    await keep("own", "kept");
    return [localStorage.getItem("own"), await stored("own"), await cached("own")];
  },
  async digest() {
    const hash = await crypto.subtle.digest("SHA-256", new TextEncoder().encode("abc"));
    return new DataView(hash).getBigUint64(0).toString(16);
  },
  async web_assembly() {
    // A module whose function `f` returns 42.
    const module = atob("AGFzbQEAAAABBQFgAAF/AwIBAAcFAQFmAAAKBgEEAEEqCw==");
    const bytes = Uint8Array.from(module, (byte) => byte.charCodeAt(0));
    return /** @type {Function} */ ((await WebAssembly.instantiate(bytes)).instance.exports.f)();
  },
  worker: () => inWorker((word) => word.toUpperCase(), "worker"),
  allowed_request: async () => (await (await fetch("/mebibyte")).arrayBuffer()).byteLength,
};

Object.assign(globalThis, { steps: { ...probes, ...parts, ...workloads } });
