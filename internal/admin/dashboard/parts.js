// Everything reaches the page as nodes and text, never as HTML.

/** @typedef {Node | string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n */
export const count = (n) => compact.format(n >= 10 ? Math.round(n) : Math.round(10 * n) / 10);

/** @param {number} n */
export const percent = (n) => `${count(n)}%`;

/** @param {number} ms */
export const duration = (ms) => (ms >= 1000 ? `${count(ms / 1000)} s` : `${compact.format(Math.round(100 * ms) / 100)} ms`);

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1) * 1.024) / 10), 4);
  return `${count(n / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @type {(text: string, colour?: string) => HTMLElement} */
export const pill = (text, colour = "") => el("span", `pill ${colour}`, text);

/** @param {string} text */
export const faint = (text) => el("div", "faint", text);

/** @type {(title: string, aside: Child[], ...body: Child[]) => HTMLElement} */
export const card = (title, aside, ...body) => el("section", "card", el("div", "heading", el("h2", "", title), ...aside), ...body);

/** @param {[label: string, figure: string, note: string][]} all */
export const tiles = (all) => el("div", "tiles", ...all.map(([label, figure, note]) => el("div", "card", faint(label), el("div", "figure", figure), faint(note))));

/** @type {(share: number, colour: string) => HTMLElement} */
export function meter(share, colour) {
  const fill = el("div", colour);
  fill.style.width = `${100 * Math.min(share, 1)}%`;
  return el("div", "meter", fill);
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {string} whenEmpty
 * @param {[heading: string, className: "" | "number" | "wide", cell: (row: Row) => Child | Child[]][]} columns
 */
export function table(rows, whenEmpty, columns) {
  if (rows.length === 0) return el("p", "empty", whenEmpty);
  const head = el("tr", "", ...columns.map(([heading, className]) => el("th", className, heading)));
  const body = rows.map((row) => el("tr", "", ...columns.map(([, className, cell]) => el("td", className, ...[cell(row)].flat()))));
  return el("div", "scroll", el("table", "", el("thead", "", head), el("tbody", "", ...body)));
}

/**
 * Updates the children of `shown` to match `wanted`. Nodes that are unchanged stay, and so keep their focus, selection and scrolling.
 * @param {Element} shown
 * @param {Node[]} wanted
 */
export function patch(shown, wanted) {
  wanted.forEach((fresh, i) => {
    const old = shown.childNodes[i];
    if (!old) {
      shown.append(fresh);
    } else if (old instanceof HTMLElement && fresh instanceof HTMLElement && old.cloneNode().isEqualNode(fresh.cloneNode())) {
      old.onclick = fresh.onclick;
      patch(old, [...fresh.childNodes]);
    } else if (!old.isEqualNode(fresh)) {
      old.replaceWith(fresh);
    }
  });
  while (shown.childNodes.length > wanted.length) shown.lastChild?.remove();
}
