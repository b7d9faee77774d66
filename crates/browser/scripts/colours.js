// Parses and compares the colours of computed styles.

/** @typedef {{red: number, green: number, blue: number, alpha: number}} Colour Alpha is 0 to 1. */

/** The computed value of `transparent`. */
export const NO_COLOUR = "rgba(0, 0, 0, 0)";

/** Two colours look the same if no channel differs by more than this, out of 255. */
const MAX_UNSEEN_DIFFERENCE = 20;

/** What is this transparent looks the same as any colour behind it. */
export const MAX_UNSEEN_OPACITY = MAX_UNSEEN_DIFFERENCE / 255;

const MAX_PARSED_COLOURS = 10_000;
const parsedColours = /** @type {Map<string, Colour>} */ (new Map());

/** @type {OffscreenCanvasRenderingContext2D | null | undefined} */
let colourCanvas;

/** @type {(computed: string) => Colour} */
export function colourOf(computed) {
  let colour = parsedColours.get(computed);
  if (!colour) {
    if (parsedColours.size >= MAX_PARSED_COLOURS) parsedColours.clear();
    colour = parseColour(computed);
    parsedColours.set(computed, colour);
  }
  return colour;
}

/** @type {(computed: string) => Colour} */
function parseColour(computed) {
  if (computed.startsWith("rgb")) {
    const [red, green, blue, alpha = 1] = computed.split(/[(,]/).slice(1).map(parseFloat);
    return { red, green, blue, alpha };
  }
  // A computed style keeps other colour spaces, such as `oklch()`, and a canvas converts them.
  colourCanvas ??= new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  if (!colourCanvas) throw new Error("no canvas");
  colourCanvas.clearRect(0, 0, 1, 1);
  colourCanvas.fillStyle = computed;
  colourCanvas.fillRect(0, 0, 1, 1);
  const [red, green, blue, alpha] = colourCanvas.getImageData(0, 0, 1, 1).data;
  return { red, green, blue, alpha: alpha / 255 };
}

/** @type {(top: Colour, below: Colour) => Colour} The result is opaque only if one of them is. */
export function paintOver(top, below) {
  if (top.alpha === 1 || below.alpha === 0) return top;
  const alpha = top.alpha + below.alpha * (1 - top.alpha);
  const share = top.alpha / alpha;
  return {
    red: top.red * share + below.red * (1 - share),
    green: top.green * share + below.green * (1 - share),
    blue: top.blue * share + below.blue * (1 - share),
    alpha,
  };
}

/** @type {(text: Colour, background: Colour, opacity: number) => boolean} */
export function looksTheSame(text, background, opacity) {
  const difference = Math.max(
    Math.abs(text.red - background.red),
    Math.abs(text.green - background.green),
    Math.abs(text.blue - background.blue),
  );
  return difference * text.alpha * opacity <= MAX_UNSEEN_DIFFERENCE;
}
