// Reads and writes what one origin, or one tab, has stored.

import { decode, encode, isJson } from "./cloning.js";

/**
 * @typedef {{name: string, value: string}[]} Items
 * @typedef {{name: string, keyPath?: string, keyPathArray?: string[]}} Keyed
 * @typedef {Keyed & {autoIncrement: boolean, indexes: (Keyed & IDBIndexParameters)[], records: Record<string, unknown>[]}} Store
 * @typedef {{name: string, version: number, stores: Store[]}} Database
 */

/** How long a page gets to grow long enough for its scroll position. */
const GROWTH_MS = 2000;

/**
 * The host's one way in. It answers JSON, or `null` for more than `most` characters of it.
 * @type {(task: (given: any) => unknown, json: string, most: number) => Promise<string | null>}
 */
export async function answer(task, json, most) {
  const text = JSON.stringify((await task(JSON.parse(json))) ?? null);
  return text.length <= most ? text : null;
}

/** @type {<T>(request: IDBRequest<T>) => Promise<T>} */
function done(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

/** @type {(storage: Storage) => Items} */
function itemsOf(storage) {
  const names = Array.from({ length: storage.length }, (_, at) => `${storage.key(at)}`);
  return names.sort().map((name) => ({ name, value: `${storage.getItem(name)}` }));
}

/** @type {(of: IDBObjectStore | IDBIndex) => Keyed} */
const keyed = ({ name, keyPath }) =>
  Array.isArray(keyPath)
    ? { name, keyPathArray: keyPath }
    : { name, keyPath: keyPath ?? undefined };

/** @type {(name: string, value: unknown) => Promise<Record<string, unknown>>} */
const field = async (name, value) =>
  isJson(value) ? { [name]: value } : { [`${name}Encoded`]: await encode(value) };

/** @type {(record: Record<string, unknown>, name: string) => Promise<any>} */
const unfield = async (record, name) =>
  name in record ? record[name] : decode(record[`${name}Encoded`]);

export function readTab() {
  const session = origin === "null" ? [] : itemsOf(sessionStorage);
  return { origin, session, scroll: [scrollX, scrollY] };
}

/** @param {Items} items */
export function writeTab(items) {
  items.forEach(({ name, value }) => sessionStorage.setItem(name, value));
}

export async function readOrigin() {
  const databases = [];
  const tally = { skipped: 0 };
  for (const name of (await indexedDB.databases()).map((known) => `${known.name}`).sort()) {
    databases.push(await readDatabase(name, tally));
  }
  return {
    stored: { origin, localStorage: itemsOf(localStorage), indexedDB: databases },
    ...tally,
  };
}

/** @type {(name: string, tally: {skipped: number}) => Promise<Database>} */
async function readDatabase(name, tally) {
  const database = await done(indexedDB.open(name));
  const names = [...database.objectStoreNames];
  // One transaction, so that the stores agree with each other. It is over before anything is encoded.
  const transaction = names.length > 0 && database.transaction(names);
  const stores = names
    .flatMap((one) => (transaction ? transaction.objectStore(one) : []))
    .map(async (store) => {
      const indexes = [...store.indexNames]
        .map((one) => store.index(one))
        .map((index) => ({ ...keyed(index), multiEntry: index.multiEntry, unique: index.unique }));
      const [keys, values] = await Promise.all([done(store.getAllKeys()), done(store.getAll())]);
      const records = [];
      for (const [at, value] of values.entries()) {
        try {
          records.push({
            ...(store.keyPath === null && (await field("key", keys[at]))),
            ...(await field("value", value)),
          });
        } catch {
          tally.skipped += 1;
        }
      }
      return { ...keyed(store), autoIncrement: store.autoIncrement, indexes, records };
    });
  database.close();
  return { name, version: database.version, stores: await Promise.all(stores) };
}

/** @param {{localStorage: Items, indexedDB: Database[]}} stored */
export async function writeOrigin(stored) {
  stored.localStorage.forEach(({ name, value }) => localStorage.setItem(name, value));
  for (const outcome of await Promise.allSettled(stored.indexedDB.map(writeDatabase))) {
    if (outcome.status === "rejected") throw outcome.reason;
  }
}

/** @param {Database} database */
async function writeDatabase({ name, version, stores }) {
  const decoded = await Promise.all(
    stores.map(({ records }) =>
      Promise.all(
        records.map((record) => Promise.all([unfield(record, "value"), unfield(record, "key")])),
      ),
    ),
  );
  const opening = indexedDB.open(name, version);
  opening.onupgradeneeded = () => {
    for (const [at, { name, keyPath, keyPathArray, autoIncrement, indexes }] of stores.entries()) {
      const store = opening.result.createObjectStore(name, {
        keyPath: keyPathArray ?? keyPath,
        autoIncrement,
      });
      indexes.forEach((index) =>
        store.createIndex(index.name, index.keyPathArray ?? `${index.keyPath}`, index),
      );
      decoded[at].forEach(([value, key]) => store.add(value, key));
    }
  };
  (await done(opening)).close();
}

/** @param {[number, number]} position */
export async function scrollOnceLoaded([left, top]) {
  if (document.readyState !== "complete")
    await new Promise((loaded) => addEventListener("load", loaded));
  const deadline = performance.now() + GROWTH_MS;
  while (Math.abs(scrollX - left) + Math.abs(scrollY - top) > 1 && performance.now() < deadline) {
    scrollTo({ left, top, behavior: "instant" });
    if (Math.abs(scrollX - left) + Math.abs(scrollY - top) > 1)
      await new Promise((later) => setTimeout(later, 50));
  }
}
