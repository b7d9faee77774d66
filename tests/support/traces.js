// A collector of OpenTelemetry traces.

import { Manual, invocation } from "./manual.js";
import { Site } from "./site.js";

/** `env` has a server send its spans to `spans`. */
export async function collector() {
  const [site, spans] = [await Site.start(), []];
  site.routes["/v1/traces"] = (_, body, response) => {
    const scopes = JSON.parse(body).resourceSpans.flatMap((one) => one.scopeSpans);
    spans.push(...scopes.flatMap((one) => one.spans));
    response.end("{}");
  };
  const example = new Manual().example("operations", "OTEL");
  const { env } = invocation(example.replace("http://localhost:4318", site.url("")));
  return { spans, env: { ...env, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" } };
}
