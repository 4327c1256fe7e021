// How files and folders show in a list, and in what order.

import { h, words } from "../core/dom.js";
import { bytes, moment, when } from "../core/format.js";
import { iconOf } from "../core/kinds.js";
import { isFolder } from "../core/names.js";
import { countWhile } from "../core/numbers.js";
import { icon } from "./icons.js";

/** @typedef {{by: "name" | "mtime" | "size", descending: boolean}} Order */

/** @type {Intl.Collator | undefined} */
let collator;

/**
 * Folders come first, and `2` before `10`.
 * @param {Order} order
 * @returns {(one: Wire.Named, other: Wire.Named) => number}
 */
export function comparing({ by, descending }) {
  const { compare } = (collator ??= new Intl.Collator(undefined, { numeric: true }));
  /** @type {(entry: Wire.Named) => number} */
  const measure = (entry) => (by === "name" ? 0 : by === "size" ? entry.size : Date.parse(entry.mtime ?? "") || 0);
  return (one, other) =>
    Number(isFolder(other)) - Number(isFolder(one)) ||
    (descending ? -1 : 1) * (measure(one) - measure(other) || compare(one.name, other.name));
}

/**
 * Adds to a list that is in order, with far fewer comparisons than sorting it again.
 * @template {Wire.Named} T
 * @param {T[]} sorted
 * @param {T[]} more
 * @param {Order} order
 */
export function merged(sorted, more, order) {
  const [compare, all] = [comparing(order), /** @type {T[]} */ ([])];
  let next = 0;
  for (const entry of more.toSorted(compare)) {
    const end = countWhile(sorted, (other) => compare(other, entry) <= 0, next);
    while (next < end) all.push(sorted[next++]);
    all.push(entry);
  }
  return all.concat(sorted.slice(next));
}

/**
 * @param {Wire.Named} entry
 * @param {string} [thumbnail]
 */
export function emblem(entry, thumbnail) {
  const drawing = icon(iconOf(entry));
  const picture = thumbnail ? h("img", { src: thumbnail, alt: "", loading: "lazy", draggable: "false" }) : null;
  picture?.addEventListener("error", () => picture.replaceWith(drawing));
  return h("span", `kind kind-${iconOf(entry)}`, picture ?? drawing);
}

/**
 * The cells for its name, its time and its size. A phone shows the last two under the first.
 * @param {Wire.Named} entry
 * @param {{thumbnail?: string, marks?: import("../core/dom.js").Child, time?: string, note?: string}} [more]
 */
export function entryCells(entry, { thumbnail, marks, time = entry.mtime, note } = {}) {
  const [date, size] = [time ? when(time) : "", bytes(entry.size)];
  const name = h("span", { class: "opener", title: entry.name }, words(entry.name));
  const kind = isFolder(entry) && h("span", "unseen", entry.kind === "mount" ? ", shared folder" : ", folder");
  const under = note
    ? h("small", {}, words(note))
    : h("small", "narrow-only", [size, date].filter(Boolean).join(" · "));
  return [
    h("div", "name", emblem(entry, thumbnail), h("div", "titles", h("div", "line", name, kind, marks), under)),
    h("div", { class: "time", title: time && moment(time) }, date),
    h("div", "size", size),
  ];
}

/** @param {string} time */
export const plainHeadings = (time) => [h("div", "name", "Name"), h("div", "time", time), h("div", "size", "Size")];

/**
 * Headings that sort.
 * @param {Order} order which they change
 * @param {() => void} onSort
 */
export function sortingHeadings(order, onSort) {
  const keys = /** @type {const} */ (["name", "mtime", "size"]);
  const headings = plainHeadings("Modified");
  const mark = () => {
    const direction = order.descending ? "descending" : "ascending";
    headings.forEach((heading, at) => (heading.ariaSort = keys[at] === order.by ? direction : null));
  };
  keys.forEach((by, at) => {
    const onclick = () => {
      Object.assign(order, { by, descending: by === order.by ? !order.descending : by !== "name" });
      mark();
      onSort();
    };
    headings[at].replaceChildren(h("button", { type: "button", onclick }, headings[at].textContent, icon("down")));
  });
  mark();
  return headings;
}
