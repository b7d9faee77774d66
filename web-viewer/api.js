// The dashboard's calls to the server. The key is kept for this tab alone.

const STORED = "glovebox-key";

export const key = () => sessionStorage.getItem(STORED);

/** @param {string | null} value */
export function setKey(value) {
  if (value) sessionStorage.setItem(STORED, value);
  else sessionStorage.removeItem(STORED);
}

export class Refused extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/**
 * @param {string} method
 * @param {string} path below `v1/`
 * @param {object} [body]
 */
export async function send(method, path, body) {
  const headers = { authorization: `Bearer ${key()}` };
  const response = await fetch(`v1/${path}`, { method, headers, body: JSON.stringify(body) });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: response.statusText }));
  throw new Refused(response.status, problem.detail);
}

/**
 * @template Answer
 * @param {string} method
 * @param {string} path below `v1/`
 * @param {object} [body]
 * @returns {Promise<Answer>}
 */
export async function call(method, path, body) {
  return (await send(method, path, body)).json();
}

/** @param {unknown} error */
export const explain = (error) =>
  error instanceof Refused ? error.message : "The server is out of reach.";
