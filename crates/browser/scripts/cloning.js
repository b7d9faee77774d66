// Encodes the values of IndexedDB as JSON, in the encoding that Playwright's `storageState` has for
// them. Blobs and keys, which that leaves out, are added.

/** @type {Record<string, any>} */
const ARRAYS = {
  i8: Int8Array,
  ui8: Uint8Array,
  ui8c: Uint8ClampedArray,
  i16: Int16Array,
  ui16: Uint16Array,
  i32: Int32Array,
  ui32: Uint32Array,
  f32: Float32Array,
  f64: Float64Array,
  bi64: BigInt64Array,
  bui64: BigUint64Array,
};

/** @type {Record<string, unknown>} */
const WORDS = { undefined, null: null, NaN, Infinity, "-Infinity": -Infinity, "-0": -0 };

/** @type {(buffer: ArrayBufferLike, start?: number, length?: number) => string} */
function toBase64(buffer, start, length) {
  const bytes = new Uint8Array(buffer, start, length);
  const parts = [];
  for (let at = 0; at < bytes.length; at += 8192)
    parts.push(String.fromCharCode(...bytes.subarray(at, at + 8192)));
  return btoa(parts.join(""));
}

/** @type {(text: string) => ArrayBuffer} */
const fromBase64 = (text) => Uint8Array.from(atob(text), (sign) => sign.charCodeAt(0)).buffer;

/** @type {(value: any) => boolean} */
const isPlain = (value) => Object.getPrototypeOf(value) === Object.prototype;

/** @type {(value: any, met?: Set<unknown>) => boolean} Whether JSON gives it back as it is. */
export function isJson(value, met = new Set()) {
  if (typeof value === "number") return Number.isFinite(value) && !Object.is(value, -0);
  if (value === null || ["string", "boolean"].includes(typeof value)) return true;
  if (typeof value !== "object" || met.has(value) || !met.add(value)) return false;
  const inside = Array.isArray(value) ? [...value] : isPlain(value) && Object.values(value);
  return inside && inside.every((inner) => isJson(inner, met));
}

/** @type {(value: any, ids?: Map<unknown, number>) => Promise<unknown>} Throws if it cannot. */
export async function encode(value, ids = new Map()) {
  const word = Object.keys(WORDS).find((name) => Object.is(WORDS[name], value));
  if (word) return { v: word };
  if (typeof value === "bigint") return { bi: `${value}` };
  if (typeof value !== "object") return value;
  if (value instanceof Date) return { d: value.toJSON() };
  if (value instanceof RegExp) return { r: { p: value.source, f: value.flags } };
  if (value instanceof Error) return { e: { n: value.name, m: value.message, s: value.stack } };
  if (value instanceof ArrayBuffer) return { ab: { b: toBase64(value) } };
  const k = Object.keys(ARRAYS).find((name) => value instanceof ARRAYS[name]);
  if (k) return { ta: { b: toBase64(value.buffer, value.byteOffset, value.byteLength), k } };
  if (value instanceof Blob) {
    const file = value instanceof File && { name: value.name, lastModified: value.lastModified };
    return { blob: { b: toBase64(await value.arrayBuffer()), type: value.type, ...file } };
  }
  if (globalThis.CryptoKey && value instanceof CryptoKey) {
    return {
      key: await encode([
        await crypto.subtle.exportKey("jwk", value),
        value.algorithm,
        value.usages,
      ]),
    };
  }
  if (ids.has(value)) return { ref: ids.get(value) };
  ids.set(value, ids.size + 1);

  /** @type {(kind: string, parts: Iterable<unknown>) => Promise<unknown[]>} */
  const list = async (kind, parts) => {
    const all = /** @type {unknown[]} */ ([kind]);
    for (const part of parts) all.push(await encode(part, ids));
    return all;
  };
  if (Array.isArray(value)) return list("a", value);
  if (value instanceof Set) return list("s", value);
  if (value instanceof Map) return list("m", [...value].flat());
  if (isPlain(value)) return list("o", Object.entries(value).flat());
  throw new TypeError("it cannot be copied");
}

/** @type {(given: any, met?: unknown[]) => Promise<any>} */
export async function decode(given, met = []) {
  if (typeof given !== "object" || given === null) return given;
  // Earlier versions of Playwright write lists and objects like this.
  if ("a" in given) return decode(["a", ...given.a], met);
  if ("o" in given)
    return decode(["o", ...given.o.flatMap((/** @type {any} */ { k, v }) => [k, v])], met);
  if (Array.isArray(given)) return decodeList(given, met);
  if ("ref" in given) return met[given.ref - 1];
  if ("v" in given) return WORDS[given.v];
  if ("bi" in given) return BigInt(given.bi);
  if ("d" in given) return new Date(given.d ?? NaN);
  if ("r" in given) return new RegExp(given.r.p, given.r.f);
  if ("e" in given)
    return Object.assign(new Error(given.e.m), { name: given.e.n, stack: given.e.s });
  if ("ab" in given) return fromBase64(given.ab.b);
  if ("ta" in given) return new ARRAYS[given.ta.k](fromBase64(given.ta.b));
  if ("blob" in given) {
    const { b, name, ...options } = given.blob;
    return name === undefined
      ? new Blob([fromBase64(b)], options)
      : new File([fromBase64(b)], name, options);
  }
  const [jwk, algorithm, usages] = await decode(given.key);
  return crypto.subtle.importKey("jwk", jwk, algorithm, true, usages);
}

/** @type {(given: any[], met: unknown[]) => Promise<unknown>} */
async function decodeList([kind, ...given], met) {
  const whole = /** @type {any} */ ({ a: [], s: new Set(), m: new Map(), o: {} })[kind];
  const parts = [];
  met.push(whole);
  for (const part of given) parts.push(await decode(part, met));
  for (const [at, value] of parts.entries()) {
    if (kind === "a") whole.push(value);
    else if (kind === "s") whole.add(value);
    else if (at % 2 === 0) continue;
    else if (kind === "m") whole.set(parts[at - 1], value);
    else Object.defineProperty(whole, parts[at - 1], { value, enumerable: true });
  }
  return whole;
}
