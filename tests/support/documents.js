// Sample documents, which other programs' libraries write.

import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";

import { scratch } from "./server.js";

/** Writes the samples of documents.py to a new folder, and returns the folder. */
export function writeDocuments() {
  const folder = scratch();
  const writer = fileURLToPath(new URL("documents.py", import.meta.url));
  execFileSync("/usr/bin/python3", [writer, folder]);
  return folder;
}
