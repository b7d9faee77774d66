// Carries files between the person's own disk and the page.

import { byId, icon, make, toast } from "../dom.js";

/** @import { Connection } from "./connection.js" */

/** @param {Connection} connection */
export function showFileChoosers(connection) {
  const box = byId("chooser", HTMLDialogElement);
  const input = byId("chooser-files", HTMLInputElement);
  const status = byId("chooser-status");

  connection.on("file_chooser", ({ multiple }) => {
    Object.assign(input, { multiple, value: "" });
    byId("chooser-title").textContent = `The page asks for ${multiple ? "files" : "a file"}`;
    status.textContent = "What you choose is copied into the session, where its agent can read it.";
    if (!box.open) box.showModal();
  });
  input.onchange = async () => {
    const files = [...(input.files ?? [])];
    try {
      for (const file of files) {
        status.textContent = `Uploading ${file.name}…`;
        await connection.upload(file);
      }
      if (box.open) connection.send("files", { names: files.map(({ name }) => name) });
    } catch (error) {
      toast(`The upload failed: ${error instanceof Error ? error.message : error}`);
    }
    box.close();
  };
  byId("chooser-cancel").onclick = () => box.close();
  connection.on("room", ({ control }) => control === "you" || box.close());
}

/** @param {Connection} connection */
export function showDownloads(connection) {
  const bar = byId("downloads");
  let shown = "[]";

  /** @param {PageDownload} download */
  function row({ name, state, path, detail }) {
    const save =
      path &&
      make(
        "a",
        {
          className: "button",
          href: connection.downloadUrl(path),
          download: path.split("/").at(-1),
          ariaLabel: `Save ${name}`,
        },
        "Save",
      );
    const progress = state === "running" ? "Downloading…" : `Failed: ${detail}`;
    return make(
      "li",
      {},
      icon(state === "failed" ? "warning" : "download"),
      make("bdi", {}, name),
      save || make("small", {}, progress),
    );
  }

  connection.on("downloads", ({ items }) => {
    if (JSON.stringify(items) === shown) return;
    shown = JSON.stringify(items);
    byId("download-list").replaceChildren(...items.map(row).reverse());
    bar.hidden = items.length === 0;
  });
  byId("downloads-close").onclick = () => (bar.hidden = true);
  connection.on("closed", () => {
    bar.hidden = true;
    shown = "[]";
  });
}
