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

/** @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** Anyone can send a link, and its parts go into routes, so they must not lead out of those. */
export function current() {
  const [path, ...rest] = location.hash.replace(/^#\/?/, "").split("?");
  const [page = "", ...steps] = decode(path).split("/");
  const query = new URLSearchParams(rest.join("?"));
  if (/\W/.test(query.get("ns") ?? "")) query.delete("ns");
  return { page, path: join(...steps.filter((step) => step !== "." && step !== "..")), query };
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
