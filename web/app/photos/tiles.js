// The elements of the part of the grid that is in view.

import { h } from "../core/dom.js";
import { day, days, playTime } from "../core/format.js";
import { icon } from "../ui/icons.js";
import { GAP_PX, HEADING_PX } from "./layout.js";

/** @param {Wire.Photo} photo */
function tile({ name, takenAt, video, durationMs, hasPreview, thumbnailUrl }) {
  const picture = hasPreview ? h("img", { src: thumbnailUrl, alt: "", decoding: "async", draggable: "false" }) : null;
  picture?.addEventListener("load", () => picture.classList.add("loaded"));
  return h(
    "div",
    { class: "tile", role: "option", "aria-label": `${video ? "Video" : "Photo"} ${name}, ${day(takenAt)}` },
    picture ?? h("span", "blank", icon(video ? "video" : "image"), h("small", {}, name)),
    video && h("span", "length", icon("play"), durationMs !== null && playTime(durationMs)),
    h("span", "tick", icon("check")),
  );
}

export class Tiles {
  /** @type {Map<string, HTMLElement>} */
  #shown = new Map();
  #canvas;

  /** @param {HTMLElement} canvas */
  constructor(canvas) {
    this.#canvas = canvas;
  }

  /**
   * @param {import("./layout.js").Layout} layout
   * @param {{top: number, bottom: number, base: number}} span
   * @param {(element: HTMLElement, photo: Wire.Photo, ordinal: number) => void} mark
   */
  draw(layout, { top, bottom, base }, mark) {
    const stale = this.#shown;
    this.#shown = new Map();
    /** @type {(key: string, make: () => HTMLElement, x: number, y: number, width: number, height: number) => HTMLElement} */
    const place = (key, make, x, y, width, height) => {
      const element = stale.get(key) ?? this.#shown.get(key) ?? this.#canvas.appendChild(make());
      stale.delete(key);
      this.#shown.set(key, element);
      Object.assign(element.style, {
        left: `${x}px`,
        top: `${y - base}px`,
        width: `${width}px`,
        height: `${height}px`,
      });
      return element;
    };
    for (const section of layout.between(top, bottom)) {
      const { from, to, photos } = section;
      const heading = () => h("div", { class: "heading", "aria-hidden": "true" }, days(from, to));
      if (section.top + HEADING_PX > top) place(`${from} ${to}`, heading, 0, section.top, layout.width, HEADING_PX);
      if (!photos) {
        const [start, end] = [
          Math.max(top, section.top + HEADING_PX),
          Math.min(bottom, section.top + section.height - GAP_PX),
        ];
        if (end > start)
          place(`unread ${section.first}`, () => h("div", "unread"), 0, start, layout.width, end - start);
        continue;
      }
      for (const { first, top: y, height, edges } of layout.rowsBetween(section, top, bottom)) {
        photos.slice(first, first + edges.length - 1).forEach((photo, at) => {
          const width = edges[at + 1] - edges[at] - GAP_PX;
          mark(
            place(photo.thumbnailUrl, () => tile(photo), edges[at], section.top + y, width, height),
            photo,
            section.first + first + at,
          );
        });
      }
    }
    for (const element of stale.values()) {
      // Or its thumbnail would stay in the queue, ahead of those that are wanted now.
      element.querySelector("img")?.removeAttribute("src");
      element.remove();
    }
  }
}
