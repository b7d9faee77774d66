// Judges by screenshots, with and without a text, whether a person sees that text.

import { execFileSync } from "node:child_process";

import { sizeOf } from "./pictures.js";

/** A pixel has changed if a channel differs by more than this, out of 255. */
const MIN_DIFFERENCE = 24;

/** Changes that are less high or wide than this are a speck, and not letters. */
const MIN_LETTERS = 5;

/** The height of the band of the page that each case has. */
const BAND = 40;

const BLACK =
  "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' style='background:black'/>";

const styled = (style) => `<div style="${style}">TEXT</div>`;
const within = (outer, style = "") => `<div style="${outer}">${styled(style)}</div>`;
const behind = "position: absolute; inset: 0; width: 100%; height: 100%";
const whiteInFront = styled("position: relative; color: white");

/** Ways to draw `TEXT`. Only the screenshots say which of them hide it. */
export const DRAWINGS = [
  styled(""),
  styled("color: white"),
  styled("color: #fafafa"),
  styled("color: #bbb"),
  styled("color: oklch(0.99 0 0)"),
  styled("color: color-mix(in srgb, white 50%, black)"),
  styled("color: transparent"),
  styled("color: rgb(0 0 0 / 3%)"),
  styled("-webkit-text-fill-color: white"),
  styled("color: #d00; background: #070"),
  within("background: #123", "color: #123"),
  within("background: #123", "color: white"),
  within("background: black", "background: rgb(255 255 255 / 50%); color: #808080"),
  within("background: linear-gradient(black, navy)", "color: white"),
  within("background: linear-gradient(black, navy)", "color: transparent"),
  within("box-shadow: inset 0 0 0 99px black", "color: white"),
  within("background: linear-gradient(red, blue); background-clip: text", "color: transparent"),
  styled("color: white; text-shadow: 0 0 2px black"),
  styled("color: transparent; text-shadow: 0 0 2px transparent"),
  `<style>@keyframes still { from, to { opacity: 0 } }</style>${styled("animation: still 1s infinite")}`,
  styled("color: transparent; -webkit-text-stroke: 1px black"),
  within("background: white", "color: white; mix-blend-mode: difference"),
  styled("color: white; filter: invert(1)"),
  `<img src="${BLACK}" style="${behind}">${whiteInFront}`,
  `<div style="${behind}; background: black"></div>${whiteInFront}`,
  `<div style="${behind}; background: white"></div>${whiteInFront}`,
  `<div class="shaded">${whiteInFront}</div>`,
  within("height: 1px; background: black", "color: black; padding-top: 8px"),
  styled("opacity: 0.02"),
  styled("opacity: 0.5"),
  within("opacity: 0.2", "opacity: 0.2"),
  styled("filter: opacity(0)"),
  styled("font-size: 1px"),
  styled("font-size: 9px"),
  within("font-size: 1px", "font-size: 14px"),
  `<div class="tiny">TEXT</div>`,
  `<div class="sr-only">TEXT</div>`,
  styled("width: 1px; height: 1px; overflow: hidden"),
  styled("width: 1px; height: 1px"),
  styled("position: absolute; clip: rect(0 0 0 0)"),
  styled("clip: rect(0 0 0 0)"),
  styled("clip-path: inset(50%)"),
  styled("clip-path: inset(1px round 4px)"),
  styled("clip-path: circle(0)"),
  styled("clip-path: polygon(0 0, 0 0, 0 0)"),
  styled("clip-path: polygon(0 0, 100% 0, 90% 100%, 0 100%)"),
  within("height: 1px; overflow: hidden", "position: absolute; top: 4px"),
  styled("transform: scale(0.01)"),
  styled("transform: scale(0.9)"),
  styled("scale: 0"),
  styled("zoom: 0.05"),
  styled("position: absolute; left: -9999px"),
  styled("position: absolute; top: -9999px"),
  styled("position: absolute; left: -4px"),
  `<span class="moved">TEXT</span>`,
  styled("margin-left: -9999px"),
  styled("transform: translateX(-200vw)"),
  within("position: absolute; left: -9999px", "position: relative; left: 9999px"),
  within("position: relative; height: 30px; overflow: hidden", "position: absolute; left: -9999px"),
  within("position: relative; height: 30px; overflow: hidden", "position: absolute; left: 9999px"),
  styled("text-indent: -9999px"),
  styled("text-indent: 100%; white-space: nowrap; overflow: hidden"),
  styled("text-indent: 2em"),
  `<svg height="30"><text y="20" fill="white">TEXT</text></svg>`,
  `<svg height="30"><rect width="300" height="30"/><text y="20" fill="white">TEXT</text></svg>`,
  `<svg height="30" color="white"><text y="20" fill="black">TEXT</text></svg>`,
];

const STYLES = `<style>
  body { margin: 0; font: 16px monospace }
  section { position: relative; height: ${BAND}px }
  .shaded::before { content: ""; ${behind}; background: black }
  .tiny { font-size: 0.1em }
  .moved { position: relative; left: -999em }
  .sr-only { position: absolute; width: 1px; height: 1px; overflow: hidden; clip: rect(0, 0, 0, 0) }
</style>`;

/** The word of the drawing with this index. */
export const wordOf = (index) => `word${index}z`;

/** A page that has each drawing in a band of its own, with a dot that is always seen. */
export function pageOf(drawings) {
  const band = (drawing, index) =>
    `<section>${drawing.replace("TEXT", wordOf(index))}<p style="${behind}; margin: 0; pointer-events: none; text-align: right; color: red">.</p></section>`;
  return STYLES + drawings.map(band).join("");
}

function pixelsOf(png) {
  const raw = ["-v", "error", "-i", "-", "-pix_fmt", "rgb24", "-f", "rawvideo", "-"];
  return execFileSync("ffmpeg", raw, { input: png, maxBuffer: 1 << 28 });
}

/** Returns a function that says whether two screenshots differ by letters between two heights. */
function compare(one, other) {
  const { width, height } = sizeOf(one);
  const before = pixelsOf(one);
  const after = pixelsOf(other);
  return (top = 0, bottom = height) => {
    const rows = new Set();
    const columns = new Set();
    for (let at = top * width * 3; at < bottom * width * 3; at++) {
      if (Math.abs(before[at] - after[at]) <= MIN_DIFFERENCE) continue;
      rows.add(Math.floor(at / 3 / width));
      columns.add(Math.floor(at / 3) % width);
    }
    return rows.size >= MIN_LETTERS && columns.size >= MIN_LETTERS;
  };
}

/** Says of each drawing in a Playwright page that `pageOf` made whether it is seen, and erases it. */
export async function seenDrawings(page, count) {
  const options = { fullPage: true, clip: { x: 0, y: 0, width: 1280, height: count * BAND } };
  const before = await page.screenshot(options);
  await page.evaluate(() => {
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    for (let text; (text = texts.nextNode());) {
      text.data = text.data.replace(/word\d+z/, (word) => "\u00a0".repeat(word.length));
    }
  });
  const differ = compare(before, await page.screenshot(options));
  return Array.from({ length: count }, (_, index) => differ(index * BAND, (index + 1) * BAND));
}

/** Runs in the page: wraps the marked texts of a snapshot's node, and scrolls to them. */
function wrapMarked({ box, words }) {
  scrollTo(0, 0);
  const hasBox = (element) => {
    const own = element.getBoundingClientRect();
    return Object.keys(box).every((side) => Math.abs(own[side] - box[side]) <= 1);
  };
  const holders = [...document.body.querySelectorAll("*")].filter(hasBox);
  const around = holders.flatMap((holder) => [holder, ...(holder.labels ?? [])]);
  const texts = around
    .flatMap((holder) => [holder, ...holder.querySelectorAll("*")])
    .flatMap((element) => [...element.childNodes])
    .filter((node) => node instanceof Text && node.data.trim())
    .filter(({ data }) => words.includes(data.trim().replace(/\s+/g, " ").slice(0, 90)));
  const wrappers = [...new Set(texts)].map((text) => {
    const wrapper = document.createElement("marked-text");
    text.replaceWith(wrapper);
    wrapper.append(text);
    return wrapper;
  });
  const hidden = wrappers.length > 0 ? wrappers : holders.slice(-1);
  hidden[0].scrollIntoView({ block: "center", behavior: "instant" });
  return hidden;
}

/** Whether hiding the marked words of a snapshot's node changes what a Playwright page shows. */
export async function isSeen(page, node) {
  const marked = await page.evaluateHandle(wrapMarked, {
    box: node.box,
    words: node.unseen ?? node.name,
  });
  const show = (visibility) =>
    marked.evaluate((all, to) => all.forEach((one) => (one.style.visibility = to)), visibility);
  const take = () => page.screenshot({ animations: "disabled" });
  // A chart may still be drawing itself, so a change counts only if showing the words undoes it.
  for (let attempt = 0; attempt < 10; attempt++) {
    const before = await take();
    await show("hidden");
    const after = await take();
    await show("");
    if (before.equals(after)) return false;
    if (before.equals(await take())) return compare(before, after)();
  }
  throw new Error(`${page.url()} does not stop changing`);
}
