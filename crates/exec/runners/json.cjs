// Writes JSON that says what the value said. JSON.stringify alone turns NaN into null and a Map
// into {}, and writes half of a surrogate pair in a form that the server cannot read.

"use strict";

const { types } = require("node:util");

/**
 * @param {string} _key
 * @param {any} value
 */
function convert(_key, value) {
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new TypeError(`${value} has no JSON form`);
  }
  if (typeof value === "bigint") {
    return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  }
  if (types.isMap(value)) {
    const hasTextKeys = [...value.keys()].every((key) => typeof key === "string");
    return hasTextKeys ? Object.fromEntries(value) : [...value];
  }
  if (types.isSet(value) || types.isTypedArray(value)) return [...value];
  if (types.isAnyArrayBuffer(value)) return [...new Uint8Array(value)];
  if (types.isRegExp(value)) return String(value);
  if (types.isNativeError(value)) return { ...value, name: value.name, message: value.message };
  return value;
}

/** @param {unknown} value */
function stringify(value) {
  // JSON.stringify escapes only those surrogates that have no partner. A second backslash makes
  // the escape visible text. Matching every escape keeps an escaped backslash from being misread.
  const text = JSON.stringify(value, convert);
  return text.replace(/\\(ud[89a-f]|.)/g, (escape) => (escape.length > 2 ? `\\${escape}` : escape));
}

module.exports = { stringify };
