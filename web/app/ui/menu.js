// Menus of actions, at a button or at the pointer.

import { h } from "../core/dom.js";
import { clamp } from "../core/numbers.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";

/** @typedef {import("./controls.js").Action} Action */
/** @typedef {(Action | false | undefined)[]} Actions */

const MARGIN = 8;

/**
 * @param {Actions} actions
 * @param {Element | MouseEvent} at
 */
export function openMenu(actions, at) {
  const before = /** @type {HTMLElement | null} */ (document.activeElement);
  const close = () => {
    menu.hidePopover();
    before?.focus({ preventScroll: true });
  };
  const items = actions
    .filter((action) => !!action)
    .map(({ label, icon: name, run, danger }) => {
      const onclick = () => (close(), run());
      return h(
        "button",
        { type: "button", role: "menuitem", tabindex: -1, class: danger && "danger", onclick },
        icon(name),
        label,
      );
    });
  const menu = h("div", { class: "menu", role: "menu", popover: "manual" }, items);
  menu.onkeydown = (event) => {
    const now = items.findIndex((item) => item === document.activeElement);
    const next = { ArrowDown: now + 1, ArrowUp: now - 1, Home: 0, End: -1 }[event.key];
    if (next !== undefined) items.at(next % items.length)?.focus();
    else if (event.key === "Escape" || event.key === "Tab") close();
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
  // A popover's own dismissal would take the release of the right button for a click outside.
  const open = new AbortController();
  const dismiss = (/** @type {Event} */ event) => event.composedPath().includes(menu) || menu.hidePopover();
  for (const type of ["pointerdown", "wheel", "hashchange"])
    addEventListener(type, dismiss, { signal: open.signal, capture: true });
  menu.addEventListener("toggle", () => menu.matches(":popover-open") || (open.abort(), menu.remove()));
  // All that is outside a modal dialog is inert.
  ([...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body).append(menu);
  menu.showPopover();
  place(menu, at);
  items[0]?.focus();
}

/** @type {(menu: HTMLElement, at: Element | MouseEvent) => void} */
function place(menu, at) {
  const { offsetWidth: width, offsetHeight: height } = menu;
  const box = at instanceof Element ? at.getBoundingClientRect() : new DOMRect(at.clientX, at.clientY, width, 0);
  const top = box.bottom + height + MARGIN < innerHeight ? box.bottom + 4 : box.top - height - 4;
  menu.style.left = `${clamp(box.right - width, MARGIN, innerWidth - width - MARGIN)}px`;
  menu.style.top = `${Math.max(MARGIN, top)}px`;
}

/**
 * @param {string} label
 * @param {() => Actions} actions
 * @param {Parameters<typeof button>[2]} [options]
 */
export function menuButton(label, actions, options = { icon: "more", look: "quiet bare" }) {
  const element = button(label, () => openMenu(actions(), element), options);
  element.ariaHasPopup = "menu";
  return element;
}
