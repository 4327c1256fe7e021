// A list of any length, of which only the rows in view exist. It has a selection, and one stop for
// the Tab key.

import { around, fill, h, onResize } from "../core/dom.js";
import { clamp } from "../core/numbers.js";
import { icon } from "./icons.js";
import { openMenu } from "./menu.js";

const ROW_PX = 52;
const SPARE_ROWS = 8;

/** Under every browser's limit on an element's height. Beyond it, a pixel of scrolling counts for more. */
const TALLEST_PX = 8_000_000;

const TYPING_PAUSE_MS = 800;

/**
 * @template T
 * @typedef {object} Design
 * @property {string} label
 * @property {HTMLElement[]} headings
 * @property {(item: T) => string} key
 * @property {(item: T) => HTMLElement[]} cells in which a click on `.opener` opens the item
 * @property {(item: T) => unknown} open
 * @property {(items: T[]) => import("./menu.js").Actions} actions
 * @property {() => void} [onSelect] without it, nothing can be selected
 * @property {(row: HTMLElement, item: T) => void} [decorate]
 */

/** @template {{name: string}} T */
export class List {
  /** @type {T[]} */
  items = [];
  /** @type {Set<string>} */
  #selected = new Set();
  /** @type {Map<T, HTMLElement>} */
  #rows = new Map();
  /** Where the keyboard is, and where a range starts. */
  #cursor = -1;
  #pivot = 0;
  #typed = { text: "", at: 0 };
  #design;
  #canvas = h("div", { class: "canvas", role: "presentation" });
  #scroller = h("div", { class: "rows", role: "rowgroup", tabindex: -1, onscroll: () => this.#render() }, this.#canvas);
  /** @type {HTMLInputElement} */
  #all = h("input", {
    type: "checkbox",
    "aria-label": "Select all",
    onchange: () => this.select(this.#all.checked ? this.items : []),
  });

  /**
   * @param {Design<T>} design
   * @param {AbortSignal} signal
   */
  constructor(design, signal) {
    this.#design = design;
    const canSelect = !!design.onSelect;
    const headings = [
      canSelect && h("div", "pick", this.#all),
      ...design.headings,
      h("div", "end", h("span", "unseen", "Actions")),
    ];
    for (const heading of headings) if (heading) heading.role = "columnheader";
    this.element = h(
      "div",
      {
        class: "list",
        role: "grid",
        tabindex: 0,
        "aria-label": design.label,
        "aria-multiselectable": `${canSelect}`,
        onkeydown: (event) => this.#press(event),
      },
      h("div", { class: "row head", role: "row", "aria-rowindex": 1 }, headings),
      this.#scroller,
    );
    // Not at the press, where a change of focus would keep a drag from starting.
    this.#scroller.addEventListener("mouseup", (event) => event.button === 0 && this.focus());
    this.#scroller.addEventListener("dragend", () => this.focus());
    onResize(this.#scroller, signal, () => this.#render());
  }

  get selection() {
    return this.#selected.size ? this.items.filter((item) => this.#selected.has(this.#design.key(item))) : [];
  }

  /** What a key acts on. */
  get targets() {
    return this.#selected.size ? this.selection : this.items.slice(Math.max(0, this.#cursor), this.#cursor + 1);
  }

  focus() {
    this.element.focus({ preventScroll: true });
  }

  /**
   * The rows in view stay where they are, whatever has come or gone above them.
   * @param {T[]} items
   * @param {"keep" | "top"} [view]
   */
  show(items, view = "keep") {
    const { key } = this.#design;
    const [old, top] = [this.items, view === "keep" ? this.#top : 0];
    const follow = (/** @type {number} */ index) => {
      const wanted = old[index] && key(old[index]);
      const found = wanted ? items.findIndex((item) => key(item) === wanted) : -1;
      return found < 0 ? Math.min(index, items.length - 1) : found;
    };
    this.items = items;
    [this.#cursor, this.#pivot] = [follow(this.#cursor), Math.max(0, follow(this.#pivot))];
    this.element.ariaRowCount = `${items.length + 1}`;
    this.#canvas.style.height = `${Math.min(TALLEST_PX, items.length * ROW_PX)}px`;
    const moved = top && follow(Math.floor(top / ROW_PX)) * ROW_PX + (top % ROW_PX);
    if (moved !== this.#top) this.#top = moved;
    if (this.#selected.size) this.select(this.selection);
    else this.#render();
  }

  /** @param {T[]} items */
  select(items) {
    if (this.#design.onSelect) this.#selected = new Set(items.map(this.#design.key));
    this.#all.checked = items.length > 0 && items.length === this.items.length;
    this.#all.indeterminate = items.length > 0 && !this.#all.checked;
    this.element.classList.toggle("selecting", this.#selected.size > 0);
    this.#render();
    this.#design.onSelect?.();
  }

  /** @param {number} index */
  reveal(index) {
    this.#cursor = clamp(index, 0, this.items.length - 1);
    const y = this.#cursor * ROW_PX;
    this.#top = Math.min(y, Math.max(this.#top, y + ROW_PX - this.#scroller.clientHeight));
    this.#render();
  }

  get #scale() {
    const [whole, view] = [this.items.length * ROW_PX, this.#scroller.clientHeight];
    return whole > TALLEST_PX ? (whole - view) / (TALLEST_PX - view) : 1;
  }

  get #top() {
    return this.#scroller.scrollTop * this.#scale;
  }

  set #top(y) {
    this.#scroller.scrollTop = y / this.#scale;
  }

  #render() {
    const [top, view] = [this.#top, this.#scroller.clientHeight];
    const shift = this.#scroller.scrollTop - top;
    const first = Math.max(0, Math.floor(top / ROW_PX) - SPARE_ROWS);
    const shown = this.items.slice(first, Math.ceil((top + view) / ROW_PX) + SPARE_ROWS);
    for (const [item, row] of this.#rows) {
      if (shown.includes(item)) continue;
      row.remove();
      this.#rows.delete(item);
    }
    this.element.removeAttribute("aria-activedescendant");
    /** @type {Element | null} */
    let previous = null;
    for (const [at, item] of shown.entries()) {
      const [index, row] = [first + at, this.#rows.get(item) ?? this.#makeRow(item)];
      // In order, for a screen reader.
      if (row.parentNode === null || row.previousElementSibling !== previous) {
        this.#canvas.insertBefore(row, previous ? previous.nextSibling : this.#canvas.firstChild);
      }
      previous = row;
      row.style.transform = `translateY(${Math.round(index * ROW_PX + shift)}px)`;
      [row.id, row.ariaRowIndex] = [`row-${index}`, `${index + 2}`];
      if (this.#design.onSelect) row.ariaSelected = `${this.#selected.has(this.#design.key(item))}`;
      row.classList.toggle("cursor", index === this.#cursor);
      if (index === this.#cursor) this.element.setAttribute("aria-activedescendant", row.id);
    }
  }

  /** @param {T} item */
  #makeRow(item) {
    const { cells, open, onSelect, decorate } = this.#design;
    const row = h("div", { class: "row", role: "row", onclick: (event) => this.#click(item, event) });
    row.ondblclick = (event) => around(event, ".pick, .end, .opener, button") || open(item);
    row.oncontextmenu = (event) => {
      event.preventDefault();
      this.#openMenu(item, event);
    };
    const label = { "aria-label": "Actions", "aria-haspopup": "menu" };
    /** @type {HTMLElement} */
    const more = h(
      "button",
      { type: "button", class: "button quiet bare", tabindex: -1, ...label, onclick: () => this.#openMenu(item, more) },
      icon("more"),
    );
    const parts = [
      ...(onSelect ? [h("div", "pick", h("span", "tick", icon("check")))] : []),
      ...cells(item),
      h("div", "end", more),
    ];
    for (const part of parts) part.role = "gridcell";
    this.#rows.set(item, fill(row, parts));
    decorate?.(row, item);
    return row;
  }

  /**
   * The selection, if the item is part of it, or else the item alone.
   * @param {T} item
   */
  groupOf(item) {
    return this.#selected.has(this.#design.key(item)) ? this.selection : [item];
  }

  /** @type {(item: T, at: Element | MouseEvent) => void} */
  #openMenu(item, at) {
    this.#cursor = this.items.indexOf(item);
    this.#render();
    this.focus();
    openMenu(this.#design.actions(this.groupOf(item)), at);
  }

  /** @param {T} item */
  #toggle(item) {
    const others = this.selection.filter((other) => other !== item);
    this.select(others.length < this.#selected.size ? others : [...others, item]);
  }

  #selectRange() {
    this.select(this.items.slice(Math.min(this.#pivot, this.#cursor), Math.max(this.#pivot, this.#cursor) + 1));
  }

  /** @type {(item: T, event: MouseEvent) => void} */
  #click(item, event) {
    if (around(event, "button")) return;
    event.preventDefault();
    this.#cursor = this.items.indexOf(item);
    if (event.shiftKey) return this.#selectRange();
    this.#pivot = this.#cursor;
    const isTouch = event instanceof PointerEvent && event.pointerType === "touch";
    if (around(event, ".pick") || event.ctrlKey || event.metaKey || (isTouch && this.#selected.size))
      this.#toggle(item);
    else if (isTouch || around(event, ".opener")) this.#design.open(item);
    else this.select([item]);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.target !== this.element || event.altKey) return;
    const [at, item, isCommand] = [this.#cursor, this.items[this.#cursor], event.ctrlKey || event.metaKey];
    const page = Math.floor(this.#scroller.clientHeight / ROW_PX);
    const moves = {
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      PageDown: at + page,
      PageUp: at - page,
      Home: 0,
      End: Infinity,
    };
    const to = /** @type {Record<string, number | undefined>} */ (moves)[event.key];
    if (to !== undefined) {
      this.reveal(to);
      if (event.shiftKey) this.#selectRange();
      else this.#pivot = this.#cursor;
    } else if (isCommand && event.key === "a") this.select(this.items);
    else if (event.key === "Escape") this.select([]);
    else if (item && event.key === " ") this.#toggle(item);
    else if (item && event.key === "Enter") this.#design.open(item);
    else if (item && (event.key === "ContextMenu" || (event.shiftKey && event.key === "F10"))) {
      this.reveal(at);
      this.#openMenu(item, this.#rows.get(item) ?? this.element);
    } else if (!isCommand && /^[^/?\s]$/u.test(event.key)) this.#seek(event);
    else return;
    event.preventDefault();
  }

  /** @param {KeyboardEvent} event */
  #seek({ key, timeStamp }) {
    const text = (timeStamp - this.#typed.at < TYPING_PAUSE_MS ? this.#typed.text : "") + key.toLowerCase();
    this.#typed = { text, at: timeStamp };
    const index = this.items.findIndex((item) => item.name.toLowerCase().startsWith(text));
    if (index >= 0) this.reveal((this.#pivot = index));
  }
}
