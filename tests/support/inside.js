// Runs shell commands inside a sandbox of the image, as a page that had taken over its browser could.

import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";

import { eventually } from "./wait.js";

// Chromium splits this switch at spaces.
const script = readFileSync(new URL("inside.sh", import.meta.url)).toString("base64");
const prefix = `/bin/bash -c source\${IFS}<(base64\${IFS}-d<<<${script})`;

const END = "end-of-output";

/** The `[browser]` settings that `shell` needs. */
export const withShell = { args: [`--utility-cmd-prefix=${prefix}`] };

/** Runs `command` in the sandbox of `tab`, and returns what it printed. */
export async function shell(tab, command) {
  const [name, url] = [`${randomUUID()}.sh`, new URL(tab.cdp.socket.url.replace("ws", "http"))];
  url.pathname = `/v1/sessions/${tab.cdp.id}/files/${name}`;
  await fetch(url, { method: "PUT", body: `${command}\necho ${END}` });
  const output = await eventually(async () => {
    const text = (await tab.goto(`file:///tmp/${name}.txt`))
      ? ""
      : await tab.text().catch(() => "");
    return text.includes(END) && text;
  });
  return output.replace(END, "").trim();
}
