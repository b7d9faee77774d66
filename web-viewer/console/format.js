// Puts times, sizes and sessions into words.

/** @type {Record<string, string>} */
const ISOLATIONS = { microvm: "MicroVM", jail: "Jail", process: "Process", shared: "Shared" };

const DATE_TIME = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" });

/** @param {string} time */
export function dateTime(time) {
  const date = new Date(time);
  // A record that has been tampered with may have anything for its time.
  return Number.isNaN(date.getTime()) ? "No valid time" : DATE_TIME.format(date);
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return seconds % 60 ? `${minutes} min ${seconds % 60} s` : `${minutes} min`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/**
 * A position in a recording, such as `1:05`.
 *
 * @param {number} seconds
 */
export const clock = (seconds) =>
  `${Math.floor(seconds / 60)}:${`${Math.floor(seconds % 60)}`.padStart(2, "0")}`;

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, count)) / 10));
  if (power === 0) return `${count} B`;
  return `${(count / 1024 ** power).toFixed(1)} ${["KiB", "MiB", "GiB"][power - 1]}`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) =>
  `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/**
 * A code such as `idle_timeout`, as `Idle timeout`.
 *
 * @param {string} code
 */
export const inWords = (code) => code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");

/** @param {string} isolation */
export const isolationName = (isolation) => ISOLATIONS[isolation] ?? isolation;

/**
 * Any JSON value on one line.
 *
 * @param {unknown} value
 */
export const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** @param {Session} session */
export const nameOf = ({ id, metadata }) =>
  typeof metadata.name === "string" && metadata.name.trim() ? metadata.name : id;

/**
 * Writes each character that would not be seen, or would reorder others, as an escape.
 *
 * @param {string} text
 */
export const revealHidden = (text) =>
  text.replace(
    /[^\P{C}\n\t]|[\p{Default_Ignorable_Code_Point}\p{Zl}\p{Zp}]/gu,
    (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`,
  );
