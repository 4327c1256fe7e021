// Modal dialogs, and forms that show their own refusals.

import { h } from "../core/dom.js";
import { button, iconButton } from "./controls.js";
import { explain } from "./states.js";

/** @typedef {import("../core/dom.js").Child} Child */
/** @typedef {Record<string, string>} Values */

/**
 * Shows it until it is closed, or the user goes to another page.
 * @param {HTMLDialogElement} element
 * @returns {AbortSignal} aborted then
 */
export function showModal(element) {
  const open = new AbortController();
  element.addEventListener("close", () => {
    element.remove();
    open.abort();
  });
  addEventListener("hashchange", (event) => event.isTrusted && element.close(), { signal: open.signal });
  document.body.append(element);
  element.showModal();
  return open.signal;
}

/**
 * @param {string} title
 * @param {Child} body
 * @param {string} [look]
 */
export function dialog(title, body, look = "") {
  /** @type {() => void} */
  const close = () => element.close();
  const head = h("header", {}, h("h2", {}, title), iconButton("Close", "close", close));
  const element = h("dialog", { class: `dialog ${look}`, "aria-label": title }, head, h("div", "body", body));
  const signal = showModal(element);
  /** @type {HTMLElement | null} */ (
    element.querySelector(".body input:not([readonly]), .body [type=submit]")
  )?.focus();
  return { element, close, signal };
}

/**
 * @param {Child} fields
 * @param {string} verb
 * @param {(values: Values) => Promise<unknown>} submit
 * @param {{danger?: boolean, others?: Child, look?: string}} [options] `others` go beside the verb
 */
export function form(fields, verb, submit, { danger, others, look } = {}) {
  const problem = h("p", { class: "problem", role: "alert" });
  const go = h("button", { type: "submit", class: `button ${danger ? "danger" : "primary"}` }, verb);
  const element = h("form", { class: look }, fields, problem, h("footer", {}, others, go));
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (go.ariaBusy) return;
    [go.ariaBusy, problem.textContent] = ["true", ""];
    try {
      await submit(/** @type {Values} */ (Object.fromEntries(new FormData(element))));
    } catch (error) {
      problem.textContent = explain(error);
    }
    go.ariaBusy = null;
  };
  return element;
}

/**
 * A form in a dialog. It gives what `submit` gave, or nothing if it was cancelled.
 * @template T
 * @param {string} title
 * @param {Child} fields
 * @param {string} verb
 * @param {(values: Values) => Promise<T>} submit
 * @param {{danger?: boolean, look?: string}} [options]
 * @returns {Promise<T | undefined>}
 */
export function ask(title, fields, verb, submit, { danger, look } = {}) {
  return new Promise((resolve) => {
    const finish = async (/** @type {Values} */ values) => {
      resolve(await submit(values));
      shown.close();
    };
    const others = button("Cancel", () => shown.close());
    const shown = dialog(title, form(fields, verb, finish, { danger, others }), look);
    shown.signal.addEventListener("abort", () => resolve(undefined));
  });
}

/**
 * Asks before something that cannot be undone.
 * @type {(title: string, text: string, verb: string, act: () => Promise<unknown>) => Promise<unknown>}
 */
export const confirmThen = (title, text, verb, act) => ask(title, h("p", {}, text), verb, act, { danger: true });

/**
 * A choice of one, as the field `name`. The first is chosen to begin with.
 * @param {string} name
 * @param {[value: string, title: string, text: string][]} options
 */
export const choices = (name, options) =>
  options.map(([value, title, text], at) =>
    h(
      "label",
      "choice",
      h("input", { type: "radio", name, value, checked: at === 0 }),
      h("span", {}, h("strong", {}, title), h("small", {}, text)),
    ),
  );
