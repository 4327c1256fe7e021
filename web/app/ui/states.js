// What a page shows in place of its content.

import { hasCode, Problem } from "../core/api.js";
import { h } from "../core/dom.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";

/** @type {(name: import("./icons.js").Icon, title: string, text: string, ...tools: import("../core/dom.js").Child[]) => HTMLElement} */
export const notice = (name, title, text, ...tools) =>
  h("div", "state", h("div", "emblem", icon(name)), h("h2", {}, title), h("p", {}, text), h("div", "tools", ...tools));

export const spinner = () => h("div", { class: "state", role: "status", "aria-label": "Loading" }, h("div", "spinner"));

/**
 * The message of a refusal. Anything else is a bug, and goes to the console too.
 * @param {unknown} error
 */
export function explain(error) {
  if (error instanceof Problem) return error.message;
  reportError(error);
  return "Something went wrong in this page. Reloading it may help.";
}

/** @type {(error: unknown, retry: () => unknown) => HTMLElement} */
export function failure(error, retry) {
  const title = hasCode(error, "wrong_region") ? "This is in another region" : "That could not be loaded";
  const element = notice(
    "warning",
    title,
    explain(error),
    button("Try again", error instanceof Problem ? retry : () => location.reload()),
  );
  element.role = "alert";
  return element;
}
