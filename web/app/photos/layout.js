// Where each photo goes. A section that has not been read has a guessed height, and one that has
// is cut into rows that fill the width exactly. It knows nothing of the page.

import { clamp, countWhile } from "../core/numbers.js";

export const HEADING_PX = 48;
export const GAP_PX = 4;

/** Of a usual mix of photos. */
const GUESSED_ASPECT = 1.25;

/** @typedef {{first: number, top: number, height: number, edges: number[]}} Row */
/**
 * A run of photos under one heading. Sections and their photos are newest first.
 * @typedef {object} Section
 * @property {string} from
 * @property {string} to
 * @property {number} count
 * @property {(signal?: AbortSignal) => Promise<Wire.Photo[]>} read
 * @property {Wire.Photo[]} [photos]
 */
/**
 * `first` counts the photos before it. Its `rows` outlast its `photos`, so its height stays true.
 * @typedef {Section & {first: number, top: number, height: number, rows?: Row[]}} Placed
 */
/** @typedef {{section: Placed, index: number}} Spot */

/**
 * The last index whose value is at most `wanted`, in a list that rises; or else 0.
 * @template T
 * @param {T[]} list
 * @param {(item: T) => number} value
 * @param {number} wanted
 */
const bisect = (list, value, wanted) => Math.max(0, countWhile(list, (item) => value(item) <= wanted) - 1);

/**
 * Each row ends where its height comes nearest the target. A last row that is not full keeps that.
 * @type {(photos: Wire.Photo[], width: number, target: number) => Row[]}
 */
export function justify(photos, width, target) {
  // A panorama, or a strip, is cropped.
  const aspects = photos.map((photo) => clamp(photo.width / photo.height || 1, 0.4, 3));
  const rows = [];
  for (let first = 0, top = HEADING_PX; first < photos.length;) {
    const fitted = (/** @type {number} */ count, /** @type {number} */ sum) => (width - GAP_PX * (count - 1)) / sum;
    let [count, sum] = [1, aspects[first]];
    while (
      first + count < photos.length &&
      fitted(count, sum) * fitted(count + 1, sum + aspects[first + count]) > target ** 2
    ) {
      sum += aspects[first + count++];
    }
    const isShort = first + count === photos.length && fitted(count, sum) > 1.2 * target;
    const height = isShort ? target : fitted(count, sum);
    let x = 0;
    const edges = [
      0,
      ...aspects.slice(first, first + count).map((aspect) => Math.round((x += aspect * height + GAP_PX))),
    ];
    rows.push({ first, top, height: Math.round(height), edges });
    [first, top] = [first + count, top + Math.round(height) + GAP_PX];
  }
  return rows;
}

export class Layout {
  /** @type {Placed[]} */
  sections = [];
  width = 0;
  height = 0;
  count = 0;

  get target() {
    return Math.round(clamp(this.width / 5.5, 88, 210));
  }

  /** @param {Section[]} sections */
  reset(sections) {
    this.sections = sections.map((section) => ({ ...section, first: 0, top: 0, height: 0 }));
    this.measure();
  }

  /** @param {number} width */
  resize(width) {
    this.width = width;
    for (const section of this.sections) section.rows = undefined;
    this.measure();
  }

  /** @type {(section: Placed, photos: Wire.Photo[]) => void} */
  fill(section, photos) {
    Object.assign(section, { photos, count: photos.length, rows: undefined });
    this.measure();
  }

  measure() {
    const { target, width } = this;
    const perRow = Math.max(1, width / (target * GUESSED_ASPECT + GAP_PX));
    [this.height, this.count] = [0, 0];
    for (const section of this.sections) {
      if (section.photos) section.rows ??= justify(section.photos, width, target);
      const last = section.rows?.at(-1);
      const guess = section.count && HEADING_PX + Math.ceil(section.count / perRow) * (target + GAP_PX);
      [section.top, section.first, section.height] = [
        this.height,
        this.count,
        last ? last.top + last.height + GAP_PX : guess,
      ];
      this.height += section.height;
      this.count += section.count;
    }
  }

  /** @type {(top: number, bottom: number) => Placed[]} */
  between(top, bottom) {
    const [first, last] = [top, bottom].map((y) => bisect(this.sections, (it) => it.top, y));
    return this.sections.slice(first, last + 1).filter((section) => section.count > 0);
  }

  /** @type {(section: Placed, top: number, bottom: number) => Row[]} */
  rowsBetween({ rows = [], top: start }, top, bottom) {
    const [first, last] = [top, bottom].map((y) => bisect(rows, (it) => it.top, y - start));
    return rows.slice(first, last + 1);
  }

  /** @type {(y: number) => Spot} the first photo of the row there */
  spotAt(y) {
    const section = this.sections[bisect(this.sections, (it) => it.top, y)];
    const share = (y - section.top - HEADING_PX) / (section.height - HEADING_PX);
    const guess = clamp(Math.floor(share * section.count), 0, section.count - 1);
    return { section, index: this.rowsBetween(section, y, y)[0]?.first ?? guess };
  }

  /** @type {(ordinal: number) => Spot} of the photo that has so many before it */
  spotOf(ordinal) {
    const within = clamp(Math.floor(ordinal), 0, this.count - 1);
    const section = this.sections[bisect(this.sections, (it) => it.first, within)];
    return { section, index: within - section.first };
  }

  /** @param {Spot} spot */
  rowOf({ section: { rows = [] }, index }) {
    return /** @type {Row | undefined} */ (rows[bisect(rows, (it) => it.first, index)]);
  }

  /** @param {Spot} spot */
  topOf(spot) {
    const { section, index } = spot;
    const guess = HEADING_PX + Math.round((index / (section.count || 1)) * (section.height - HEADING_PX));
    return section.top + (this.rowOf(spot)?.top ?? guess);
  }
}

/**
 * The newest section that begins by a time, or else the oldest.
 * @template {Section} T
 * @param {T[]} sections
 * @param {string} time
 */
export const sectionBy = (sections, time) =>
  sections.find((section) => section.from <= time) ?? sections[sections.length - 1];

/**
 * The same among a section's photos.
 * @type {(photos: Wire.Photo[], time: string) => number}
 */
export function indexBy(photos, time) {
  const index = photos.findIndex((photo) => photo.takenAt <= time);
  return index < 0 ? Math.max(0, photos.length - 1) : index;
}
