// Looks into PNG pictures.

import { execFileSync } from "node:child_process";

export const sizeOf = (png) => ({ width: png.readUInt32BE(16), height: png.readUInt32BE(20) });

/** The colour of a pixel, as FFmpeg decodes it. */
export function colourAt(png, x, y) {
  const crop = ["-vf", `format=rgb24,crop=1:1:${x}:${y}`, "-f", "rawvideo", "-"];
  return execFileSync("ffmpeg", ["-v", "error", "-i", "-", ...crop], { input: png }).toString(
    "hex",
  );
}
