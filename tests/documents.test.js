// PDF, Excel and Word files that are downloaded, opened or embedded.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { Agent } from "./support/agent.js";
import { writeDocuments } from "./support/documents.js";
import { overHttp } from "./support/mcp.js";
import { colourAt } from "./support/pictures.js";
import { Server } from "./support/server.js";
import { Site } from "./support/site.js";

const folder = writeDocuments();
const bytesOf = (name) => readFileSync(join(folder, name));

const site = await Site.start();
site.routes["/report"] = ({ headers }, _body, response) => {
  // The file is only for a browser that has been to the page, and for no other site's scripts.
  response.removeHeader("access-control-allow-origin");
  if (headers.host === site.host && headers.cookie !== "member=1")
    return response.writeHead(403).end();
  response.setHeader("content-type", "application/pdf").end(bytesOf("report.pdf"));
};
const server = await Server.start({ args: ["--allow", site.host] });
after(() => server.stop());

const read = (agent, query) => server.get(`${agent.route}/document?${new URLSearchParams(query)}`);
const textsOf = ({ pages }) => pages.map(({ text }) => text);
const PDF_TEXTS = ["Invoice total: 1,250 EUR", "Terms of payment", ""];

for (const browser of ["headless", "full"]) {
  test(`a PDF that is embedded or opened is read, in the ${browser} browser`, async (t) => {
    const agent = await Agent.start(t, server, site, { browser });
    const text = await agent.show(`<script>document.cookie = "member=1; path=/"</script>
      <embed src="/report" type="application/pdf">
      <object data="${site.url("/report", "files.localhost")}" type="application/pdf"></object>`);
    const refs = text.match(/(?<=- document.*\[ref=)e\d+/g);
    assert.equal(refs?.length, 2, text);
    for (const ref of refs) assert.deepEqual(textsOf(await read(agent, { ref })), PDF_TEXTS);

    // The headless shell downloads a PDF, and full Chromium shows it.
    const { downloads, changes } = await agent.act({ type: "navigate", url: site.url("/report") });
    if (browser === "full") assert.match(changes, /- document .*\n.*read the document by its ref/);
    const query = new URLSearchParams({
      page: 2,
      ...(browser === "headless" && { path: downloads[0].path }),
    });
    assert.deepEqual(textsOf(await read(agent, query)), PDF_TEXTS.slice(1));
    const picture = Buffer.from(await (await agent.raw(`document/picture?${query}`)).arrayBuffer());
    assert.equal(colourAt(picture, 5, 5), "ff0000");
  });
}

test("workbooks and Word documents are read by page, and binary files never as text", async (t) => {
  const agent = await Agent.start(t, server, site);
  const files = {
    "sales.xlsx": bytesOf("sales.xlsx"),
    "letter.docx": bytesOf("letter.docx"),
    "cut.pdf": bytesOf("report.pdf").subarray(0, 300),
    "noise.bin": Buffer.from([0xff, 0xd8, 0xfe, 0x41, 0x42]),
  };
  for (const [name, body] of Object.entries(files))
    await agent.raw(`files/${name}`, { method: "PUT", body });

  const workbook = await read(agent, { path: "sales.xlsx", max_tokens: 100 });
  assert.deepEqual(workbook, {
    format: "xlsx",
    page_count: 3,
    next_page: 2,
    pages: [
      {
        number: 1,
        sheet: "Sales",
        text: "1: Item | Day | Share | Sum\n2: Tea | 2031-02-03 | 7.5% | =C2*2",
      },
    ],
  });

  const { call, client } = await overHttp({ url: server.url, key: agent.session.token });
  t.after(() => client.close());
  assert.match(
    await call("files", { path: "letter.docx" }),
    /page 1 of 2:\n- text "# Offer\\nDear Zoë,\\nPrice \| 9 €"\npage 2 of 2:\n- text "Regards"/,
  );
  assert.equal(await call("read_document", { path: "letter.docx", picture: true }), "[image/png]");
  assert.match(await call("files", { path: "noise.bin" }), /^It is not text/);
  await assert.rejects(call("files", { path: "cut.pdf" }), /unreadable_document.*damaged/);
  await assert.rejects(call("read_document", { path: "sales.xlsx", page: 4 }), /from 1 to 3/);

  const runs = await server.audit({ type: "run_started" });
  assert.ok(
    runs.length > 0 &&
      runs.every(({ tool, basis }) => tool === "read_document" && basis.isolation !== "process"),
  );
});

test("formatting that changes what an Office file says is read too", async (t) => {
  const agent = await Agent.start(t, server, site);
  for (const name of ["formats.xlsx", "formats.docx"])
    await agent.raw(`files/${name}`, { method: "PUT", body: bytesOf(name) });
  const [first, second] = textsOf(await read(agent, { path: "formats.xlsx" }));
  assert.deepEqual(first.split("\n").slice(1, 7), [
    "2: Region | Amount | Amount",
    "3: North | 15%",
    "4: North | 02134",
    "5 (hidden):  | -€1250.5",
    "6:  | 30:00:00 (comment: Overtime)",
    "7:  | 1500000",
  ]);
  assert.match(second, /^2: Region/);
  assert.deepEqual(textsOf(await read(agent, { path: "formats.docx" })), [
    "Price ~~100~~ 80 for 10^2\nNorth | Tea\nNorth | Rice",
    "Terms",
  ]);
});
