// A grid of any number of photos. It reads the sections that come into view, and whatever changes
// around them, the photos on the screen stay where they are.

import { isAbort, sleep } from "../core/api.js";
import { around, onResize } from "../core/dom.js";
import { clamp } from "../core/numbers.js";
import { GAP_PX, HEADING_PX, indexBy, Layout, sectionBy } from "./layout.js";
import { Scroller } from "./scroller.js";
import { Tiles } from "./tiles.js";

/** Photos that are held at once, besides those near the view. */
const HELD_PHOTOS = 30_000;
const RETRY_MS = 3000;
const SPARE_PX = 200;

/** While the scrubber is dragged, sections are read only where it rests for this long. */
const REST_MS = 40;

/** @typedef {import("./layout.js").Placed} Placed */
/** @typedef {import("./layout.js").Spot} Spot */
/**
 * @typedef {object} Hooks
 * @property {(spot: Spot) => void} open
 * @property {() => void} onSelect
 * @property {(ordinal: number, time: string) => void} onMove gets the first photo in view
 * @property {(error: unknown) => void} onError
 */

export class Grid {
  layout = new Layout();
  /** @type {Map<string, Wire.Photo>} */
  selected = new Map();
  /** @type {Map<Placed, {stop: AbortController, done: Promise<void>, isNeeded: boolean}>} */
  #reading = new Map();
  /** Ordinals: where the keyboard is, and where a range starts. */
  #cursor = -1;
  #pivot = -1;
  #resting = 0;
  #jumps = 0;
  #hooks;
  #signal;
  #scroller;
  #tiles;

  /**
   * @param {Hooks} hooks
   * @param {AbortSignal} signal
   */
  constructor(hooks, signal) {
    this.#hooks = hooks;
    this.#signal = signal;
    const props = {
      class: "grid",
      role: "listbox",
      tabindex: 0,
      "aria-label": "Photos",
      "aria-multiselectable": "true",
    };
    this.#scroller = new Scroller(props, () => this.#draw());
    this.#tiles = new Tiles(this.#scroller.canvas);
    this.element = this.#scroller.element;
    this.element.onclick = (event) => this.#click(event);
    this.element.onkeydown = (event) => this.#press(event);
    onResize(this.element, signal, () => this.#keepingStill(() => this.#fit()));
  }

  #fit() {
    if (this.element.clientWidth !== this.layout.width) this.layout.resize(this.element.clientWidth);
  }

  /**
   * Takes a new list of sections. Those in view are read first, so nothing blinks.
   * @param {import("./layout.js").Section[]} sections
   */
  async show(sections) {
    const { y, view } = this.#scroller;
    const seen = this.layout.between(y - SPARE_PX, y + view + SPARE_PX);
    const [newest, oldest] = [y === 0 ? sections[0]?.from : seen[0]?.to, seen.at(-1)?.from];
    const inView = sections
      .filter((it) => newest && oldest && it.from <= newest && it.to >= oldest)
      .slice(0, 2 * seen.length);
    await Promise.all(
      inView.map(async (it) => (it.photos ??= await it.read(this.#signal)) && (it.count = it.photos.length)),
    );

    const anchor = this.#scroller.y > 0 ? this.#anchor() : undefined;
    for (const { stop } of this.#reading.values()) stop.abort();
    this.#reading.clear();
    this.layout.reset(sections);
    this.#fit();
    if (!anchor || sections.length === 0) return this.#moveTo(0);
    const { section: old, index: oldIndex } = anchor.spot;
    const photo = old.photos?.[oldIndex];
    const time = photo?.takenAt ?? old.to;
    const holder = this.layout.sections.find((it) => it.photos?.some(({ fileId }) => fileId === photo?.fileId));
    const section = holder ?? sectionBy(this.layout.sections, time);
    const same = section.photos?.findIndex(({ fileId }) => fileId === photo?.fileId) ?? -1;
    const index = same < 0 ? indexBy(section.photos ?? [], time) : same;
    const shift = section.first + index - old.first - oldIndex;
    [this.#cursor, this.#pivot] = [this.#cursor, this.#pivot].map((at) => (at < 0 ? at : at + shift));
    this.#moveTo(this.layout.topOf({ section, index }) - anchor.offset);
  }

  /** The first photo in view that has been read, or else the first that has not. */
  #anchor() {
    const { y, view } = this.#scroller;
    if (this.layout.count === 0) return undefined;
    const read = this.layout.between(y, y + view).find((section) => section.photos);
    const spot = this.layout.spotAt(Math.max(y, read?.top ?? 0));
    return { spot, offset: this.layout.topOf(spot) - y };
  }

  /** @param {() => void} change */
  #keepingStill(change) {
    const anchor = this.#scroller.y > 0 ? this.#anchor() : undefined;
    change();
    this.#moveTo(anchor ? this.layout.topOf(anchor.spot) - anchor.offset : 0);
  }

  /** @param {number} y */
  #moveTo(y) {
    this.#scroller.moveTo(y, this.layout.height);
    this.#draw();
  }

  /** @param {Spot} spot */
  #bringToTop(spot) {
    const top = this.layout.topOf(spot);
    this.#moveTo(top - spot.section.top === HEADING_PX ? spot.section.top : top);
  }

  /** @param {number} ordinal */
  scrubTo(ordinal) {
    this.#jumps++;
    clearTimeout(this.#resting);
    this.#resting = setTimeout(() => ((this.#resting = 0), this.#draw()), REST_MS);
    this.#bringToTop(this.layout.spotOf(ordinal));
  }

  /**
   * To the last photos of a day or a month, or else to the nearest before it.
   * @param {string} date
   */
  async jumpTo(date) {
    // The tilde sorts after all that can follow a date.
    const [time, jump] = [`${date}~`, ++this.#jumps];
    const section = sectionBy(this.layout.sections, time);
    await this.#read(section, true);
    if (jump !== this.#jumps || !this.layout.sections.includes(section)) return;
    const index = indexBy(section.photos ?? [], time);
    this.#cursor = section.first + index;
    this.#bringToTop({ section, index });
  }

  /**
   * Reads its section if need be.
   * @param {number} ordinal
   */
  async spotOf(ordinal) {
    if (ordinal < 0 || ordinal >= this.layout.count) return undefined;
    const spot = this.layout.spotOf(ordinal);
    await this.#read(spot.section, true);
    return spot.section.photos?.[spot.index] && spot;
  }

  /**
   * Puts the keyboard there, and scrolls no more than it must.
   * @param {number} ordinal
   */
  reveal(ordinal) {
    if (this.layout.count === 0) return;
    const spot = this.layout.spotOf((this.#cursor = clamp(ordinal, 0, this.layout.count - 1)));
    const [{ y, view }, top] = [this.#scroller, this.layout.topOf(spot)];
    if (top < y) this.#bringToTop(spot);
    else this.#moveTo(Math.max(y, top + (this.layout.rowOf(spot)?.height ?? this.layout.target) + GAP_PX - view));
  }

  /**
   * @param {Placed} section
   * @param {boolean} isNeeded even if it is out of view
   */
  async #read(section, isNeeded) {
    if (section.photos) return;
    let reading = this.#reading.get(section);
    if (!reading) {
      const stop = new AbortController();
      // Sections show from the top down, or one that came late would push the photos below it.
      const above = [...this.#reading].flatMap(([other, it]) =>
        !isNeeded && other.top < section.top ? [it.done] : [],
      );
      const done = section.read(AbortSignal.any([stop.signal, this.#signal])).then(async (photos) => {
        await Promise.allSettled(above);
        stop.signal.throwIfAborted();
        this.#reading.delete(section);
        this.#keepingStill(() => this.layout.fill(section, photos));
      });
      // It counts as being read until the pause is over, so a failure is not repeated at once.
      done.catch(async (error) => {
        if (isAbort(error)) return;
        this.#hooks.onError(error);
        await sleep(RETRY_MS, this.#signal);
        this.#reading.delete(section);
        this.#draw();
      });
      this.#reading.set(section, (reading = { stop, done, isNeeded }));
    }
    reading.isNeeded ||= isNeeded;
    if (isNeeded) await reading.done;
  }

  /** Reads what is in view, then what is near it, and forgets what is far. */
  #readAround() {
    const { y, view } = this.#scroller;
    const [seen, near] = [0, view].map((margin) => this.layout.between(y - margin, y + view + margin));
    for (const [section, { stop, isNeeded }] of this.#reading) {
      if (isNeeded || near.includes(section)) continue;
      stop.abort();
      this.#reading.delete(section);
    }
    if (this.#resting) return;
    for (const section of seen.every((it) => it.photos) ? near : seen) this.#read(section, false);
    const held = this.layout.sections.filter((it) => it.photos && !near.includes(it));
    let excess = held.reduce((sum, it) => sum + it.count, -HELD_PHOTOS);
    for (const section of excess > 0 ? held.sort((a, b) => Math.abs(b.top - y) - Math.abs(a.top - y)) : []) {
      if (excess > 0) [section.photos, excess] = [undefined, excess - section.count];
    }
  }

  #draw() {
    if (this.#signal.aborted) return;
    const [{ y, view, base }, { layout, element }] = [this.#scroller, this];
    element.removeAttribute("aria-activedescendant");
    this.#tiles.draw(layout, { top: y - SPARE_PX, bottom: y + view + SPARE_PX, base }, (tile, photo, ordinal) => {
      const marks = { id: `photo-${ordinal}`, ariaPosInSet: `${ordinal + 1}`, ariaSetSize: `${layout.count}` };
      if (tile.id !== marks.id || tile.ariaSetSize !== marks.ariaSetSize) Object.assign(tile, marks);
      tile.ariaSelected = `${this.selected.has(photo.fileId)}`;
      if (tile.classList.toggle("cursor", ordinal === this.#cursor))
        element.setAttribute("aria-activedescendant", tile.id);
    });
    if (layout.count === 0) return;
    this.#readAround();
    // A row may hold several days. The one that was jumped to is the one that is meant.
    const [first, cursor] = [layout.spotAt(y + GAP_PX), layout.spotOf(this.#cursor)];
    const { section, index } = this.#cursor >= 0 && layout.topOf(cursor) === layout.topOf(first) ? cursor : first;
    this.#hooks.onMove(section.first + index, section.photos?.[index]?.takenAt ?? section.to);
  }

  /** @param {Wire.Photo[]} photos */
  select(photos) {
    this.selected = new Map(photos.map((photo) => [photo.fileId, photo]));
    this.element.classList.toggle("selecting", photos.length > 0);
    this.#draw();
    this.#hooks.onSelect();
  }

  /** @type {(ordinal: number, isRange: boolean) => Promise<void>} */
  async #toggle(ordinal, isRange) {
    const from =
      isRange && this.#pivot >= 0 ? clamp(this.#pivot, ordinal - HELD_PHOTOS, ordinal + HELD_PHOTOS) : ordinal;
    const photos = [];
    for (let at = Math.min(from, ordinal); at <= Math.max(from, ordinal); at++) {
      const spot = await this.spotOf(at);
      if (spot?.section.photos) photos.push(spot.section.photos[spot.index]);
    }
    this.#pivot = ordinal;
    const wasSelected = photos.length === 1 && this.selected.delete(photos[0].fileId);
    this.select([...this.selected.values(), ...(wasSelected ? [] : photos)]);
  }

  /** @param {MouseEvent} event */
  #click(event) {
    const tile = around(event, ".tile");
    if (!tile) return;
    this.#cursor = Number(tile.ariaPosInSet) - 1;
    const isPicking = around(event, ".tick") || event.ctrlKey || event.metaKey || event.shiftKey || this.selected.size;
    if (isPicking) this.#toggle(this.#cursor, event.shiftKey);
    else this.#hooks.open(this.layout.spotOf(this.#cursor));
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const [{ y, view }, { layout }] = [this.#scroller, this];
    if (event.altKey || layout.count === 0) return;
    const ordinalOf = (/** @type {Spot} */ { section, index }) => section.first + index;
    const top = layout.topOf(layout.spotOf(this.#cursor));
    const isAway = this.#cursor < 0 || top < y - layout.target || top > y + view;
    const spot = isAway ? layout.spotAt(y + GAP_PX) : layout.spotOf(this.#cursor);
    const [at, row] = [ordinalOf(spot), layout.rowOf(spot)];
    const [start, length] = row ? [spot.section.first + row.first, row.edges.length - 1] : [at, 1];
    /** The same column, in the row that holds another photo. @param {number} ordinal */
    const inRowOf = (ordinal) => {
      const other = layout.spotOf(ordinal);
      const { first = other.index, edges = [0, 0] } = layout.rowOf(other) ?? {};
      return other.section.first + first + Math.min(at - start, edges.length - 2);
    };
    /** @type {Record<string, (() => number) | undefined>} */
    const moves = {
      ArrowLeft: () => at - 1,
      ArrowRight: () => at + 1,
      ArrowUp: () => inRowOf(start - 1),
      ArrowDown: () => inRowOf(start + length),
      PageUp: () => ordinalOf(layout.spotAt(layout.topOf(spot) - view)),
      PageDown: () => ordinalOf(layout.spotAt(layout.topOf(spot) + view)),
      Home: () => 0,
      End: () => layout.count - 1,
    };
    const move = moves[event.key];
    if (move) this.#goTo(isAway && event.key.startsWith("Arrow") ? at : move());
    else if (event.key === " ") this.#toggle((this.#cursor = at), event.shiftKey);
    else if (event.key === "Enter" && spot.section.photos) this.#hooks.open(spot);
    else if (event.key === "Escape") this.select([]);
    else return;
    event.preventDefault();
  }

  /** @param {number} ordinal */
  async #goTo(ordinal) {
    this.reveal(ordinal);
    const wanted = this.#cursor;
    // Its section's true height may put it out of view again.
    if ((await this.spotOf(wanted)) && wanted === this.#cursor) this.reveal(wanted);
  }
}
