// Reads the file of a recording with ffmpeg.

import { spawnSync } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";

import { eventually } from "./wait.js";

export const fileOf = (server, { id }) => join(server.dataDir, `state/media/${id}.mp4`);
export const sizeOf = (path) => (existsSync(path) ? statSync(path).size : 0);

/** Decodes every frame, and names the primary colours among them in order. */
export function decode(path) {
  const flags =
    "-vf scale=1:1 -fps_mode passthrough -enc_time_base 1:1000 -f rawvideo -pix_fmt rgb24 -".split(
      " ",
    );
  const { stdout, stderr } = spawnSync("ffmpeg", ["-v", "error", "-i", path, ...flags]);
  const names = { "1,0,0": "red", "0,1,0": "lime", "0,0,1": "blue" };
  const name = (_, frame) =>
    names[
      [...stdout.subarray(frame * 3, frame * 3 + 3)].map((v) => (v > 245 ? 1 : v < 10 ? 0 : "?"))
    ];
  const all = Array.from({ length: stdout.length / 3 }, name).filter(Boolean);
  return { colours: all.filter((colour, at) => colour !== all[at - 1]), errors: String(stderr) };
}

/** Waits until the last frame that is stored of a session has this colour. */
export function storesColour(server, session, colour) {
  const path = fileOf(server, session);
  return eventually(() => sizeOf(path) > 1000 && decode(path).colours.at(-1) === colour);
}
