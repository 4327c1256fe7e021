// Scrolls through any height. A browser's elements end at some 17 to 33 million pixels, so the real
// scroller is a window on the whole, and `base` is where that window begins.
//
// When something above the view changes height, only `base` moves. The browser's own position is
// left alone, which keeps a fling going.

import { h } from "../core/dom.js";
import { clamp } from "../core/numbers.js";

const WINDOW_PX = 1_000_000;

/** This near an end of the window, it is moved. */
const MARGIN_PX = 3000;

export class Scroller {
  base = 0;
  #whole = 0;
  canvas = h("div", { class: "canvas", role: "presentation" });

  /**
   * @param {import("../core/dom.js").Props} props
   * @param {() => void} onScroll
   */
  constructor(props, onScroll) {
    this.element = h("div", props, this.canvas);
    this.element.onscroll = () => {
      this.#settle(this.y);
      onScroll();
    };
  }

  get y() {
    return this.base + this.element.scrollTop;
  }

  get view() {
    return this.element.clientHeight;
  }

  /** @type {(y: number, whole: number) => void} */
  moveTo(y, whole) {
    if (whole !== this.#whole) this.canvas.style.height = `${Math.min(whole, WINDOW_PX)}px`;
    this.#whole = whole;
    const within = clamp(y, 0, Math.max(0, whole - this.view));
    this.base = Math.round(within - this.element.scrollTop);
    this.#settle(within);
  }

  /**
   * Near an end of the window or of the whole, the two ends must be one.
   * @param {number} y
   */
  #settle(y) {
    const [height, top, view] = [Math.min(this.#whole, WINDOW_PX), this.element.scrollTop, this.view];
    const isTopWrong = this.base !== 0 && Math.min(top, y) < MARGIN_PX;
    const isBottomWrong =
      this.base !== this.#whole - height && Math.min(height - top, this.#whole - y) < view + MARGIN_PX;
    if (!isTopWrong && !isBottomWrong) return;
    this.base = Math.round(clamp(y - WINDOW_PX / 2, 0, this.#whole - height));
    this.element.scrollTop = y - this.base;
  }
}
