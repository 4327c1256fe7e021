// Shows one file after another over the whole window. The browser's Back closes it.

import { around, fill, h, save, words } from "../core/dom.js";
import { actionButton, iconButton } from "./controls.js";
import { showModal } from "./dialog.js";
import { preview } from "./preview.js";

const SWIPE_PX = 60;

/** @typedef {import("./preview.js").Previewed & {caption: string, actions?: import("./menu.js").Actions}} Shown */

/**
 * @template T
 * @typedef {object} Source
 * @property {(item: T) => Shown} describe
 * @property {(item: T, step: 1 | -1) => T | undefined | Promise<T | undefined>} [neighbour]
 * @property {(item: T) => void} [onClose] gets the last that was shown
 */

/**
 * For a `neighbour`, among items that are all at hand.
 * @template T
 * @param {T[]} items
 * @returns {(item: T, step: number) => T | undefined}
 */
export const among = (items) => (item, step) => items[items.indexOf(item) + step];

/**
 * @template T
 * @param {T} item
 * @param {Source<T>} source
 */
export function openViewer(item, { describe, neighbour, onClose }) {
  let showing = new AbortController();
  const [titles, tools, stage] = [
    h("div", { class: "titles", "aria-live": "polite" }),
    h("div", "tools"),
    h("div", "stage"),
  ];
  const step = async (/** @type {1 | -1} */ by) => {
    const { signal } = showing;
    const other = await neighbour?.(item, by);
    if (other && !signal.aborted) show((item = other));
  };
  let isLeaving = false;
  const leave = () => {
    if (!isLeaving) history.back();
    isLeaving = true;
  };
  const arrows = [iconButton("Previous", "left", () => void step(-1)), iconButton("Next", "right", () => void step(1))];
  const head = h("header", {}, iconButton("Close", "close", leave), titles, tools);
  const element = h("dialog", { class: "viewer", tabindex: -1 }, head, stage, h("div", "arrows", arrows));

  /** @param {T} shown */
  function show(shown) {
    showing.abort();
    const { signal } = (showing = new AbortController());
    const file = describe(shown);
    element.ariaLabel = file.name;
    const download = {
      label: "Download",
      icon: /** @type {const} */ ("download"),
      run: () => save(file.content, file.name),
    };
    fill(titles, h("h2", {}, words(file.name)), h("small", {}, file.caption));
    fill(
      tools,
      [...(file.actions ?? []), download].map((action) => action && actionButton(action, "quiet bare")),
    );
    fill(stage, preview(file, signal));
    /** @type {const} */ ([-1, 1]).forEach(async (by, at) => {
      const other = await neighbour?.(shown, by);
      if (signal.aborted) return;
      arrows[at].hidden = !other;
      const picture = other && describe(other).picture;
      if (picture) h("img", { src: picture });
      if (!document.activeElement?.closest("dialog") || arrows[at].matches("[hidden]:focus")) element.focus();
    });
  }

  element.onkeydown = (event) => {
    if (around(event, "video, audio") || event.altKey) return;
    if (event.key === "ArrowLeft" || event.key === "ArrowRight") step(event.key === "ArrowLeft" ? -1 : 1);
  };
  element.oncancel = (event) => {
    if (!event.cancelable) return;
    event.preventDefault();
    leave();
  };
  let touchedAt = 0;
  stage.addEventListener(
    "touchstart",
    (event) => (touchedAt = event.touches.length === 1 ? event.touches[0].clientX : NaN),
    { passive: true },
  );
  stage.addEventListener("touchend", (event) => {
    const moved = event.changedTouches[0].clientX - touchedAt;
    const isPanning = around(event, ".zoomed, .paper, video") || (visualViewport?.scale ?? 1) > 1;
    if (Math.abs(moved) > SWIPE_PX && !isPanning) step(moved > 0 ? -1 : 1);
  });

  const open = showModal(element);
  // One viewer can open over another, from a file's versions.
  const depth = Number(history.state) + 1;
  history.pushState(depth, "");
  addEventListener("popstate", () => Number(history.state) < depth && element.close(), { signal: open });
  open.addEventListener("abort", () => (showing.abort(), onClose?.(item)));
  show(item);
  element.focus();
}
