/** @import {Figures, Sample} from "./api.js" */
import { card, el } from "./parts.js";

/** @typedef {[label: string, field: keyof Figures, colour: string]} Series */

/** @type {(tag: string, attributes: Record<string, string | number>) => SVGElement} */
function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/** @param {number} most */
function roundUp(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= most) ?? 10);
}

/**
 * The legend has the latest values, or those under the pointer. The plot widens from one minute to five as history gathers.
 * @param {string} title
 * @param {Sample[]} samples the latest first
 * @param {Series[]} all
 * @param {(n: number) => string} format
 */
export function chart(title, samples, all, format) {
  const minutes = Math.max(Math.ceil(samples.length / 60), 1);
  const width = 60 * minutes - 1;
  const top = roundUp(Math.max(...samples.flatMap((s) => all.map(([, field]) => s[field])), 0) || 1);
  const plot = shape("svg", { viewBox: `0 0 ${width} 100`, preserveAspectRatio: "none", role: "img", "aria-label": title, "data-time": samples[0]?.time ?? "" });
  plot.append(...[0, 50, 100].map((y) => shape("line", { x1: 0, x2: width, y1: y, y2: y })));
  for (const [, field, colour] of all) {
    const points = samples.map((s, age) => `${width - age},${(100 - (100 * s[field]) / top).toFixed(1)}`).join(" ");
    plot.append(shape("polygon", { class: colour, points: `${width},100 ${points} ${width - samples.length + 1},100` }), shape("polyline", { class: colour, points }));
  }

  /** @type {(sample: Sample | undefined, field: keyof Figures) => string} */
  const value = (sample, field) => (sample ? format(sample[field]) : "–");
  const cursor = shape("line", { class: "cursor", y1: 0, y2: 100 });
  /** @param {number} age */
  const show = (age) => plot.closest(".card")?.querySelectorAll(".key b").forEach((key, i) => (key.textContent = value(samples[age], all[i][1])));
  plot.onpointermove = (event) => {
    const box = plot.getBoundingClientRect();
    const x = Math.round((width * (event.clientX - box.left)) / box.width);
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, String(x));
    plot.append(cursor);
    show(width - x);
  };
  plot.onpointerleave = () => {
    cursor.remove();
    show(0);
  };

  /** @type {(className: string, texts: string[]) => HTMLElement} */
  const labels = (className, texts) => el("div", className, ...texts.map((text) => el("span", "", text)));
  const keys = all.map(([label, field, colour]) => el("span", `key ${colour}`, el("span", "faint", `${label} `), el("b", "", value(samples[0], field))));
  return card(title, keys, el("div", "plot", labels("scale", [top, top / 2, 0].map(format)), plot, labels("times", [`${minutes} min ago`, "now"])));
}
