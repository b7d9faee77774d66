// A sandbox's use of CPU, memory and the network, as small charts.

import { make } from "../dom.js";
import { bytes, clock } from "./format.js";
import { emptyNote } from "./widgets.js";

const SVG = "http://www.w3.org/2000/svg";

/** The size of a chart's own grid, which is stretched to fit. */
const WIDTH = 100;
const HEIGHT = 30;

/** @param {UsageSamples} usage */
export function usageCharts({ t_ms, cpu_ms, memory_kb, sent_bytes, received_bytes }) {
  if (t_ms.length === 0) return emptyNote("There are no samples of its CPU and memory.");
  const cpu = measured(cpu_ms);
  const memory = measured(memory_kb);
  const load = cpu && rates(t_ms, cpu);
  const cpuTotal = cpu && `${(Math.max(...cpu) / 1000).toFixed(1)} s in all`;
  const cpuPeak = load && `peak ${Math.round(Math.max(...load) * 100)}% of a core`;
  /** @type {(title: string, totals: number[]) => HTMLElement} */
  const traffic = (title, totals) =>
    chart(title, `${bytes(Math.max(...totals))} in all`, t_ms, rates(t_ms, totals));
  return make(
    "div",
    { className: "charts" },
    chart("CPU", load && `${cpuTotal}, ${cpuPeak}`, t_ms, load),
    chart("Memory", memory && `peak ${bytes(Math.max(...memory) * 1024)}`, t_ms, memory),
    traffic("Received", received_bytes),
    traffic("Sent", sent_bytes),
  );
}

/**
 * A column's values, unless it has none. A sample that is missing repeats the one before it.
 *
 * @param {(number | null)[]} column
 */
function measured(column) {
  if (column.every((value) => value === null)) return undefined;
  let last = 0;
  return column.map((value) => (last = value ?? last));
}

/**
 * Turns running totals into the amount for each millisecond since the sample before.
 *
 * @param {number[]} times
 * @param {number[]} totals
 */
function rates(times, totals) {
  return totals.map((total, index) => {
    const elapsed = times[index] - (times[index - 1] ?? 0);
    return Math.max(0, total - (totals[index - 1] ?? 0)) / Math.max(1, elapsed);
  });
}

/**
 * @param {string} title
 * @param {string | undefined} summary
 * @param {number[]} times
 * @param {number[] | undefined} values
 */
function chart(title, summary, times, values) {
  const caption = make(
    "figcaption",
    {},
    make("strong", {}, title),
    " ",
    summary ?? "not measured, because the host gives no cgroup",
  );
  if (!values) return make("figure", { className: "card" }, caption);
  const end = Math.max(1, ...times);
  const peak = Math.max(...values) || 1;
  /** @param {number} value */
  const height = (value) => HEIGHT - (value / peak) * (HEIGHT - 1);
  const points = values.map((value, index) => `${(times[index] / end) * WIDTH},${height(value)}`);
  const line = `0,${height(values[0])} ${points.join(" ")}`;
  const picture = svg("svg", {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  });
  picture.append(
    svg("polygon", { points: `0,${HEIGHT} ${line} ${WIDTH},${HEIGHT}` }),
    svg("polyline", { points: line }),
  );
  const axis = make("p", {}, make("span", {}, clock(0)), make("span", {}, clock(end / 1000)));
  return make("figure", { className: "card" }, caption, picture, axis);
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function svg(tag, attributes) {
  const element = document.createElementNS(SVG, tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  return element;
}
