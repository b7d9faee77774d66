// An agent downloads a spreadsheet, charts it with pandas and uploads the chart. None of that runs
// on this machine: only the little site that it visits does.
//
//   cargo xtask serve --allow 127.0.0.1:8099
//   GLOVEBOX_API_KEY=... node examples/spreadsheet.mjs [PORT]

import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

const { GLOVEBOX_URL = "http://127.0.0.1:7878", GLOVEBOX_API_KEY } = process.env;
const port = Number(process.argv[2] ?? 8099);

const SALES = "region,month,units\nnorth,1,12\nsouth,1,30\nnorth,2,15\nsouth,2,21\nwest,2,9\n";
const PAGE = `<a href="sales.csv" download>Sales</a>
  <input type="file" aria-label="Chart" onchange="fetch('chart', { method: 'POST', body: files[0] })">`;
const ANALYSIS = `
import pandas as pd

totals = pd.read_csv("downloads/sales.csv").groupby("region").units.sum()
totals.plot.bar(title="Units by region").figure.savefig("chart.png")
print(totals.idxmax(), "sold the most:", totals.max())
`;

const site = createServer(async (request, response) => {
  if (request.url === "/sales.csv") response.setHeader("content-type", "text/csv").end(SALES);
  else if (request.url !== "/chart") response.setHeader("content-type", "text/html").end(PAGE);
  else site.emit("chart", await buffer(request), response.end());
});
await once(site.listen(port, "127.0.0.1"), "listening");

/** @type {(method: string, path: string, body?: object) => Promise<any>} */
const glovebox = async (method, path, body) => {
  const headers = { authorization: `Bearer ${GLOVEBOX_API_KEY}` };
  const response = await fetch(GLOVEBOX_URL + path, {
    method,
    headers,
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(await response.text());
  return response.status === 204 ? null : response.json();
};

const { id } = await glovebox("POST", "/v1/sessions", {});
try {
  const act = (/** @type {object} */ action) =>
    glovebox("POST", `/v1/sessions/${id}/actions`, action);
  const { changes } = await act({ type: "navigate", url: `http://127.0.0.1:${port}/` });
  const [link, input] = changes.match(/(?<=ref=)e\d+/g);
  await act({ type: "click", ref: link });

  let run = await glovebox("POST", "/v1/exec", {
    language: "python",
    code: ANALYSIS,
    session_id: id,
  });
  while (run.state === "running") run = await glovebox("GET", `/v1/exec/${run.id}?wait_s=60`);
  if (!run.success) throw new Error(`${run.detail}\n${run.stderr}`);
  console.log(run.stdout.trim());
  console.log(`The run showed ${run.results.length} figure, in a ${run.isolation}.`);

  const upload = act({ type: "upload", ref: input, paths: ["chart.png"] });
  const [[chart]] = await Promise.all([once(site, "chart"), upload]);
  console.log(`The site received a ${chart.subarray(1, 4)} of ${chart.length} bytes.`);
} finally {
  await glovebox("DELETE", `/v1/sessions/${id}`);
  site.close().closeAllConnections();
}
