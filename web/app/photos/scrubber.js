// The whole timeline as a slider, newest at the top. Each month and year is as long as its share of
// the photos.

import { fill, h, onResize } from "../core/dom.js";
import { clamp } from "../core/numbers.js";
import { day, month as monthName } from "../core/format.js";

const YEAR_PX = 18;
const MONTH_PX = 5;

/** More than any row holds. */
const ROW_PHOTOS = 50;

export class Scrubber {
  /** Each with the number of photos before it. @type {{month: string, first: number}[]} */
  #months = [];
  #count = 0;
  #ordinal = 0;
  /** The view begins with a whole row, so it can be a few photos short of this. */
  #picked = 0;
  #marks = h("div", "marks");
  #now = h("div", "now");
  #hover = h("div", "hover");
  #onPick;

  /**
   * @param {(ordinal: number) => void} onPick
   * @param {AbortSignal} signal
   */
  constructor(onPick, signal) {
    this.#onPick = onPick;
    const slider = {
      role: "slider",
      tabindex: 0,
      "aria-label": "Timeline",
      "aria-orientation": "vertical",
      "aria-valuemin": 0,
    };
    const element = h("div", { class: "scrubber", ...slider }, this.#marks, this.#now, this.#hover);
    this.element = element;
    element.onpointerdown = (event) => {
      element.setPointerCapture(event.pointerId);
      this.#point(event);
    };
    element.onpointermove = (event) => this.#point(event);
    element.onkeydown = (event) => this.#press(event);
    onResize(element, signal, () => this.#drawMarks());
  }

  /** @param {Wire.Month[]} months oldest first */
  show(months) {
    this.#count = 0;
    this.#months = months
      .toReversed()
      .map(({ month, photosCount }) => ({ month, first: (this.#count += photosCount) - photosCount }));
    this.element.ariaValueMax = `${this.#count}`;
    this.#drawMarks();
  }

  /** @type {(ordinal: number, time: string) => void} */
  mark(ordinal, time) {
    this.#ordinal = ordinal;
    this.#now.style.top = `${(100 * ordinal) / this.#count}%`;
    this.element.ariaValueNow = `${this.#count - ordinal}`;
    const text = day(time);
    if (this.element.ariaValueText !== text) fill(this.#now, h("span", {}, (this.element.ariaValueText = text)));
  }

  /** Where labels would collide, the years with the most photos have them. */
  #drawMarks() {
    const scale = this.element.clientHeight / this.#count;
    /** @type {(kind: string, first: number, text?: string) => HTMLElement} */
    const markAt = (kind, first, text) => {
      const element = h("span", kind, text);
      element.style.top = `${(100 * first) / this.#count}%`;
      return element;
    };
    let last = -Infinity;
    const months = this.#months.filter(({ first }) => (first - last) * scale >= MONTH_PX && ((last = first), true));
    const starts = this.#starts(4);
    const years = starts.map((it, at) => ({ ...it, size: (starts[at + 1]?.first ?? this.#count) - it.first }));
    /** @type {typeof years} */
    const labelled = [];
    for (const year of years.sort((one, other) => other.size - one.size)) {
      if (labelled.every((other) => Math.abs(other.first - year.first) * scale >= YEAR_PX)) labelled.push(year);
    }
    fill(
      this.#marks,
      months.map(({ first }) => markAt("month", first)),
      labelled.map(({ first, month }) => markAt("year", first, month.slice(0, 4))),
    );
  }

  /** @param {number} length 4 for where each year begins, and 7 for each month */
  #starts(length) {
    return this.#months.filter((it, at) => it.month.slice(0, length) !== this.#months[at - 1]?.month.slice(0, length));
  }

  /** @param {PointerEvent} event */
  #point(event) {
    const { top, height } = this.element.getBoundingClientRect();
    const share = clamp((event.clientY - top) / height, 0, 1);
    const ordinal = Math.floor(share * this.#count);
    const month = this.#months.findLast(({ first }) => first <= ordinal)?.month;
    if (!month) return;
    this.#hover.style.top = `${100 * share}%`;
    fill(this.#hover, h("span", {}, monthName(month)));
    if (this.element.hasPointerCapture(event.pointerId)) this.#onPick((this.#picked = ordinal));
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const [starts, way] = [this.#starts(event.key.startsWith("Page") ? 4 : 7), event.key.replace(/^(Arrow|Page)/, "")];
    const from = Math.abs(this.#picked - this.#ordinal) < ROW_PHOTOS ? this.#picked : this.#ordinal;
    /** @type {Record<string, number | undefined>} */
    const moves = {
      Up: starts.findLast(({ first }) => first < from)?.first ?? 0,
      Down: starts.find(({ first }) => first > from)?.first ?? this.#count,
      Home: 0,
      End: this.#count,
    };
    const to = moves[way];
    if (to === undefined) return;
    event.preventDefault();
    this.#onPick((this.#picked = to));
  }
}
