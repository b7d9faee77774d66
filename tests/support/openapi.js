// The operations of the committed OpenAPI file, for tests that must cover every one.

import { readFileSync } from "node:fs";

const { paths } = JSON.parse(readFileSync(new URL("../../docs/openapi.json", import.meta.url)));

export const operations = Object.entries(paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, { operationId, parameters = [], requestBody }]) => ({
    id: operationId,
    method: method.toUpperCase(),
    path,
    query: parameters.filter((parameter) => parameter.in === "query").map(({ name }) => name),
    hasBody: Boolean(requestBody),
  })),
);
