// Reads a page, works on its text in a sandbox, and registers a tool.
//
//   npm install ./sdk/typescript
//   GLOVEBOX_API_KEY=... npx tsx examples/tour.mts https://example.com

import { Glovebox } from "glovebox-sdk";

const box = new Glovebox();

await using session = await box.session({ timeout_s: 120 });
await session.act({ type: "navigate", url: process.argv[2] });
const page = await session.snapshot({ format: "markdown" });
await session.files.write("page.md", page.text);
const run = await session.run("grep -m 1 '^#' page.md", { language: "bash" });
console.log(run.stdout.trim());

const shout = await box.tools.register(
  { name: "shout", description: "Says it louder.", tier: "high" },
  ({ text, times }: { text: string; times: number }) => text.toUpperCase() + "!".repeat(times),
);
console.log(await shout({ text: page.title, times: 3 }));
