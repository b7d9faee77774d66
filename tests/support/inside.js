// Runs shell commands inside a sandbox of the image, as a page that had taken over its browser could.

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
  await tab.cdp.send("Browser.setDownloadBehavior", { behavior: "allow", eventsEnabled: true });
  const begun = new Promise((resolve) => tab.cdp.once("Browser.downloadWillBegin", resolve));
  await tab.goto(`data:application/octet-stream;base64,${btoa(`${command}\necho ${END}`)}`);
  const { guid } = await begun;
  const output = await eventually(async () => {
    const text = (await tab.goto(`file:///tmp/${guid}.txt`))
      ? ""
      : await tab.text().catch(() => "");
    return text.includes(END) && text;
  });
  return output.replace(END, "").trim();
}
