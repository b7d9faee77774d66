// Reshapes the OpenAPI file into plain named schemas, of which generators make readable types.

/** @typedef {Record<string, any>} Schema */

const PREFIX = "#/components/schemas/";

/** @param {string} name */
const pascal = (name) => name.replace(/(?:^|_)(.)/g, (_, letter) => letter.toUpperCase());

/** @param {Schema} schema */
const isBareObject = (schema) =>
  [schema.type].flat().includes("object") && !schema.properties && !schema.additionalProperties;

/** @param {Schema} schema */
const isAnything = (schema) => Object.keys(schema).join() === "description";

/**
 * @param {Schema} document
 * @returns {Record<string, Schema>}
 */
export function schemasOf(document) {
  const given = JSON.parse(JSON.stringify(document.components.schemas), tidy);
  /** @type {Record<string, Schema>} */
  const named = { ...given, ...queries(document), ...options(given) };
  for (const [name, schema] of Object.entries(named)) {
    // The SDKs iterate over lists, whose schemas only repeat those of their items.
    if (/^(Page|Log)_/.test(name)) delete named[name];
    else if (schema.allOf) Object.assign(named, variants(name, schema, given));
  }
  // These unions live on in the variants of Step and Event.
  delete named.Action;
  delete named.Happening;
  return Object.fromEntries(Object.entries(named).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** @type {(key: string, value: any) => unknown} */
function tidy(key, value) {
  if (key === "properties" || typeof value !== "object" || value === null) return value;
  // A generator copies a referenced type, under a numbered name, if the reference has siblings.
  if (value.$ref) return { $ref: value.$ref };
  // Left unsaid, these would become an object in TypeScript, and an empty one in Python.
  if (isAnything(value)) return { ...value, tsType: "unknown" };
  return isBareObject(value) ? { ...value, additionalProperties: { tsType: "unknown" } } : value;
}

/**
 * A type for the query of each route that has one, such as SnapshotQuery.
 *
 * @param {Schema} document
 * @returns {Record<string, Schema>}
 */
function queries({ paths }) {
  const routes = Object.keys(paths).filter((path) => path.startsWith("/v1/"));
  /** @type {Record<string, Schema>} */
  const named = {};
  for (const { operationId, parameters = [] } of routes.flatMap((at) => Object.values(paths[at]))) {
    for (const { in: place, name, schema, description } of parameters) {
      if (place !== "query") continue;
      const query = (named[`${pascal(operationId)}Query`] ??= { type: "object", properties: {} });
      query.properties[name] = { ...schema, description };
    }
  }
  return named;
}

/**
 * What is left of a body once the SDK has filled in its own part.
 *
 * @param {Record<string, Schema>} given
 * @returns {Record<string, Schema>}
 */
function options({ NewRun, Declaration }) {
  /** @type {(schema: Schema, ...names: string[]) => Schema} */
  const without = ({ properties }, ...names) => ({
    type: "object",
    properties: Object.fromEntries(Object.entries(properties).filter(([n]) => !names.includes(n))),
  });
  return {
    RunOptions: without(NewRun, "code", "stream"),
    ToolOptions: without(Declaration, "handler"),
  };
}

/**
 * Python has no intersections, so one becomes a single object, or a union of objects that are
 * named for their `type`, such as ClickStep.
 *
 * @param {string} name
 * @param {Schema} schema
 * @param {Record<string, Schema>} given
 * @returns {Record<string, Schema>}
 */
function variants(name, schema, given) {
  const { description } = schema;
  const objects = expand(schema, given);
  if (objects.length === 1) return { [name]: { ...objects[0], description } };
  const entries = objects.map((one) => [pascal(one.properties.type.enum[0]) + name, one]);
  const oneOf = entries.map(([variant]) => ({ $ref: PREFIX + variant }));
  return { ...Object.fromEntries(entries), [name]: { description, oneOf } };
}

/** @type {(schema: Schema, given: Record<string, Schema>) => Schema[]} */
function expand(schema, given) {
  const inner = (/** @type {Schema} */ part) => expand(part, given);
  if (schema.$ref) return inner(given[schema.$ref.slice(PREFIX.length)]);
  if (schema.oneOf) return schema.oneOf.flatMap(inner);
  if (!schema.allOf) return [schema];
  return /** @type {Schema[]} */ (schema.allOf).map(inner).reduce((lefts, rights) =>
    lefts.flatMap((left) =>
      rights.map((right) => ({
        type: "object",
        description: left.description ?? schema.description,
        properties: { ...left.properties, ...right.properties },
        required: [...(left.required ?? []), ...(right.required ?? [])],
      })),
    ),
  );
}
