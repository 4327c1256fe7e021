// Where the user is. All of it is after the `#`, so no name reaches a proxy's log by navigation.

import { url } from "./api.js";
import { encodePath, join } from "./names.js";

/**
 * `signal` is aborted when the user leaves the page.
 * @typedef {{page: string, path: string, query: URLSearchParams, signal: AbortSignal}} Route
 */
/** @typedef {(main: HTMLElement, route: Route) => Promise<void>} Page */

/** @type {(page: string, path?: string, query?: import("./api.js").Query) => string} */
export const href = (page, path = "", query = {}) => url(`#/${join(page, encodePath(path))}`, query);

/**
 * @param {string} target
 * @param {"push" | "replace"} [how]
 */
export function go(target, how = "push") {
  if (how === "replace") location.replace(target);
  else location.assign(target);
}

/** Shows the current page afresh. */
export const reload = () => dispatchEvent(new HashChangeEvent("hashchange"));

/** @param {string} step */
function decode(step) {
  try {
    return decodeURIComponent(step);
  } catch {
    return step;
  }
}

export function current() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  const [page = "", ...steps] = path.split("/").map(decode);
  return { page, path: join(...steps), query: new URLSearchParams(query.join("?")) };
}

/**
 * Calls back now, and at each move.
 * @param {(route: Route) => void} show
 */
export function follow(show) {
  let visit = new AbortController();
  const move = () => {
    visit.abort();
    visit = new AbortController();
    show({ ...current(), signal: visit.signal });
  };
  addEventListener("hashchange", move);
  move();
}

/** @param {string} title */
export function setTitle(title) {
  document.title = `${title} · Tidemark`;
}
