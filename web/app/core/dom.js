// Elements from values. A string is always a text node.

import { SERVER } from "./api.js";

/** @typedef {Node | string | false | null | undefined} Part */
/** @typedef {Part | Part[]} Child */
/**
 * Listeners, and attributes. One that is false or absent is left out. A `src` or an `href` that
 * begins with a slash is one of the server's routes.
 * @typedef {{[K in keyof HTMLElementEventMap as `on${K}`]?: (event: HTMLElementEventMap[K]) => unknown}
 *   & Record<string, unknown>} Props
 */

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Props | string} [props] a string is the class
 * @param {Child[]} children
 */
export function h(tag, props = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof props === "string" ? { class: props } : props)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    else if ((name === "src" || name === "href") && `${value}`.startsWith("/"))
      element.setAttribute(name, SERVER + value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : `${value}`);
  }
  return fill(element, ...children);
}

/**
 * Replaces what an element holds.
 * @template {Element} T
 * @param {T} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

/**
 * A user's words, which cannot turn the text around them right to left.
 * @param {string} text
 */
export const words = (text) => h("bdi", {}, text);

/**
 * The nearest element around an event's target that fits.
 * @param {Event} event
 * @param {string} selector
 * @returns {HTMLElement | null}
 */
export const around = (event, selector) => (event.target instanceof Element ? event.target.closest(selector) : null);

/** @param {Event} event */
export const isTyping = (event) => around(event, "input, textarea, select") !== null;

/**
 * Calls back at once, and whenever the element's size changes.
 * @param {Element} element
 * @param {AbortSignal} signal
 * @param {() => void} callback
 */
export function onResize(element, signal, callback) {
  const observer = new ResizeObserver(callback);
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}

/**
 * Has the browser save a reply.
 * @param {string} href
 * @param {string} name
 */
export const save = (href, name) => h("a", { href, download: name }).click();
