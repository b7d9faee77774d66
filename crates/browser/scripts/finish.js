// Runs in the page's own world, on the value of an agent's expression.

/**
 * @this {unknown}
 * @param {Element | undefined} element
 * @param {number} limit
 * @returns {Promise<string | boolean | undefined>} The outcome as JSON, or false if it is too long.
 */
export default async function finish(element, limit) {
  const value = await (typeof this === "function" ? this(element) : this);
  const json = JSON.stringify(value, (_, part) => {
    if (part instanceof Node) return part instanceof Element ? part.outerHTML : part.textContent;
    if (part instanceof Set || part instanceof Map || part instanceof NodeList) return [...part];
    return typeof part === "bigint" || part instanceof Error ? `${part}` : part;
  });
  return json?.length > limit ? false : json;
}
