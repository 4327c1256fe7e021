// Brief news at the foot of the window, which a screen reader also reads out.

import { h } from "../core/dom.js";

const SHOWN_MS = 6000;
const MOST = 3;

const tray = h("div", { class: "toasts", popover: "manual", role: "status" });
document.body.append(tray);
tray.showPopover();

/**
 * @param {string} text
 * @param {{tone?: "bad" | "warn", action?: [label: string, run: () => unknown], lasting?: boolean}} [options]
 */
export function toast(text, { tone, action, lasting } = {}) {
  const message = h("span", {}, text);
  const element = h("div", `toast ${tone ?? ""}`, message);
  const close = () => element.remove();
  if (action) {
    const onclick = () => (close(), action[1]());
    element.append(h("button", { type: "button", onclick }, action[0]));
  }
  const expire = () => (element.matches(":hover, :focus-within") ? setTimeout(expire, 1000) : close());
  if (!lasting) setTimeout(expire, tone || action ? 2 * SHOWN_MS : SHOWN_MS);
  if (tray.children.length >= MOST) tray.firstElementChild?.remove();
  // Above any dialog that has opened since.
  tray.hidePopover();
  tray.showPopover();
  tray.append(element);
  return { close, say: (/** @type {string} */ news) => (message.textContent = news) };
}
