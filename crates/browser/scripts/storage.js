// Reads and writes what one origin, or one tab, has stored.

import { decode, encode, isJson } from "./cloning.js";

/**
 * @typedef {{name: string, value: string}[]} Items
 * @typedef {{name: string, keyPath?: string, keyPathArray?: string[]}} Keyed
 * @typedef {Keyed & {autoIncrement: boolean, lastKey?: number, indexes: (Keyed & IDBIndexParameters)[], records: Record<string, unknown>[]}} Store
 * @typedef {{name: string, version: number, stores: Store[]}} Database
 */

/** The highest key that a store's key generator gives out. */
const MAX_GENERATED_KEY = 2 ** 53;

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

/** @param {{withDatabases: boolean}} options */
export async function readOrigin({ withDatabases }) {
  const tally = { skipped: 0 };
  const databases = withDatabases ? await readDatabases(tally) : null;
  return { origin, local: itemsOf(localStorage), databases, ...tally };
}

/** @type {(tally: {skipped: number}) => Promise<Database[]>} */
async function readDatabases(tally) {
  const databases = [];
  for (const name of (await indexedDB.databases()).map((known) => `${known.name}`).sort()) {
    databases.push(await readDatabase(name, tally));
  }
  return databases;
}

/** @type {(name: string, tally: {skipped: number}) => Promise<Database>} */
async function readDatabase(name, tally) {
  const opening = indexedDB.open(name);
  // The page has just deleted the database. Opening it must not create an empty one.
  opening.onupgradeneeded = () => opening.transaction?.abort();
  const database = await done(opening);
  const names = [...database.objectStoreNames];
  // One transaction, so that the stores agree with each other. It is over before anything is encoded.
  const transaction = names.length > 0 && database.transaction(names);
  const stores = names
    .flatMap((one) => (transaction ? transaction.objectStore(one) : []))
    .map(async (store) => {
      const indexes = [...store.indexNames]
        .map((one) => store.index(one))
        .map((index) => ({ ...keyed(index), multiEntry: index.multiEntry, unique: index.unique }));
      const [keys, values, lastKey] = await Promise.all([
        done(store.getAllKeys()),
        done(store.getAll()),
        store.autoIncrement ? lastGeneratedKey(database, store.name) : undefined,
      ]);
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
      return { ...keyed(store), autoIncrement: store.autoIncrement, lastKey, indexes, records };
    });
  database.close();
  return { name, version: database.version, stores: await Promise.all(stores) };
}

/**
 * A store's key generator cannot be read, so this adds a record and aborts, which undoes both.
 * @type {(database: IDBDatabase, name: string) => Promise<number | undefined>}
 */
function lastGeneratedKey(database, name) {
  const transaction = database.transaction(name, "readwrite");
  const adding = transaction.objectStore(name).add({});
  return new Promise((resolve) => {
    adding.onsuccess = () => {
      resolve(Number(adding.result) - 1);
      transaction.abort();
    };
    // The generator is used up, or the origin has no room. Its records are still worth saving.
    adding.onerror = () =>
      resolve(adding.error?.name === "ConstraintError" ? MAX_GENERATED_KEY : undefined);
  });
}

/**
 * Makes an empty store generate keys above `key`, by adding a record with that key and deleting it.
 * @type {(store: IDBObjectStore, key: number) => void}
 */
function advanceKeyGenerator(store, key) {
  if (store.keyPath === null) {
    store.add({}, key);
  } else {
    /** @type {unknown} */
    let record = key;
    for (const part of `${store.keyPath}`.split(".").reverse()) record = { [part]: record };
    store.add(record);
  }
  store.delete(key);
}

/**
 * Writes as much as the browser takes, and returns the positions of the rest.
 * @param {{origin: string, localStorage: Items, indexedDB: Database[]}} stored
 */
export async function writeOrigin(stored) {
  if (origin !== stored.origin) throw new URIError("the browser does not open this origin");
  const errors = new Set();
  /** @type {(writes: Promise<unknown>[]) => Promise<number[]>} */
  const failures = async (writes) => {
    const positions = [];
    for (const [at, outcome] of (await Promise.allSettled(writes)).entries()) {
      if (outcome.status === "fulfilled") continue;
      // An error's message may quote what is stored, so only its name is passed on.
      errors.add(outcome.reason?.name);
      positions.push(at);
    }
    return positions;
  };
  const items = await failures(
    stored.localStorage.map(async ({ name, value }) => localStorage.setItem(name, value)),
  );
  const databases = await failures(stored.indexedDB.map(writeDatabase));
  return { items, databases, errors: [...errors].join(", ") };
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
    for (const [
      at,
      { name, keyPath, keyPathArray, autoIncrement, indexes, lastKey },
    ] of stores.entries()) {
      const store = opening.result.createObjectStore(name, {
        keyPath: keyPathArray ?? keyPath,
        autoIncrement,
      });
      if (autoIncrement && lastKey) advanceKeyGenerator(store, lastKey);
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
