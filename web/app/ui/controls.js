// Buttons, fields and the other small parts of a page.

import { fill, h, words } from "../core/dom.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

/** @typedef {import("../core/dom.js").Child} Child */
/** @typedef {import("../core/dom.js").Props} Props */
/** @typedef {import("./icons.js").Icon} Icon */
/** @typedef {{label: string, icon: Icon, run: () => unknown, danger?: boolean}} Action */

/**
 * It ignores clicks while its last one is still at work.
 * @param {string} label
 * @param {(event: MouseEvent) => unknown} run
 * @param {{icon?: Icon, look?: string}} [options] `look` may have `primary`, `danger`, `quiet`,
 *   `compact` (a phone shows only the icon) and `bare` (so does everything else)
 */
export function button(label, run, { icon: name, look = "" } = {}) {
  const element = h(
    "button",
    { type: "button", class: `button ${look}`, title: /bare|compact/.test(look) && label },
    name && icon(name),
    h("span", "label", label),
  );
  element.onclick = async (event) => {
    if (element.ariaBusy) return;
    const work = run(event);
    if (!(work instanceof Promise)) return;
    element.ariaBusy = "true";
    await work.finally(() => (element.ariaBusy = null));
  };
  return element;
}

/** @type {(label: string, name: Icon, run: (event: MouseEvent) => unknown) => HTMLButtonElement} */
export const iconButton = (label, name, run) => button(label, run, { icon: name, look: "quiet bare" });

/** @type {(action: Action, look: string) => HTMLButtonElement} */
export const actionButton = (action, look) => button(action.label, () => action.run(), { icon: action.icon, look });

/** @type {(label: string, control: HTMLElement, hint?: string) => HTMLElement} */
export function labelled(label, control, hint) {
  const id = `field-${++fields}`;
  control.id = id;
  if (hint) control.setAttribute("aria-describedby", `${id}-hint`);
  const note = hint ? h("small", { id: `${id}-hint` }, hint) : null;
  return h("div", "field", h("label", { for: id }, label), control, note);
}

let fields = 0;

/** @type {(label: string, name: string, props?: Props, hint?: string) => HTMLElement} */
export const field = (label, name, props = {}, hint = undefined) =>
  labelled(label, h("input", { name, required: true, autocomplete: "off", spellcheck: "false", ...props }), hint);

/** @type {(label: string, props?: Props) => HTMLElement} */
export const newPassword = (label, props = {}) =>
  field(
    label,
    "password",
    { type: "password", autocomplete: "new-password", minlength: 8, ...props },
    "At least 8 characters.",
  );

/** @type {(options: [string | number, string][], props?: Props, chosen?: string) => HTMLSelectElement} */
export const select = (options, props = {}, chosen = undefined) =>
  h(
    "select",
    props,
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );

/** The field `expiresIn`, in seconds. */
export function expiry() {
  const spans = [1, 7, 30, 365].map(
    (days) => /** @type {[number, string]} */ ([days * 86_400, `In ${days} day${days > 1 ? "s" : ""}`]),
  );
  return labelled("Expires", select([["", "Never"], ...spans], { name: "expiresIn" }));
}

/** @type {(label: string, name: string) => HTMLElement} */
export const checkbox = (label, name) => h("label", "checkbox", h("input", { type: "checkbox", name }), label);

/** @type {(text: string, tone?: "good" | "warn" | "bad" | "plain") => HTMLElement} */
export const badge = (text, tone = "plain") => h("span", `badge ${tone}`, text);

/** @type {(label: string, value: number, max: number) => HTMLElement} */
export const meter = (label, value, max) =>
  h("progress", { value, max: max || 1, "aria-label": label, class: value > 0.9 * max && "full" });

/** @param {string} text */
export async function copyText(text) {
  try {
    await navigator.clipboard.writeText(text);
    toast("Copied.");
  } catch {
    prompt("This browser does not let the page copy it. Copy it from here:", text);
  }
}

/** @type {(label: string, text: string) => HTMLElement} */
export function copyable(label, text) {
  /** @type {HTMLInputElement} */
  const input = h("input", { readonly: true, value: text, "aria-label": label, onfocus: () => input.select() });
  return h(
    "div",
    "copyable",
    input,
    button("Copy", () => copyText(text), { icon: "copy" }),
  );
}

/** @type {(title: Child, ...tools: Child[]) => HTMLElement} */
export const pageHead = (title, ...tools) => h("header", "page-head", h("h1", {}, title), h("div", "tools", ...tools));

/** @type {(title: string, tools: Child, ...body: Child[]) => HTMLElement} */
export const card = (title, tools, ...body) =>
  h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title), tools), ...body);

/**
 * The way down to a folder, whose name is the page's heading.
 * @param {string} top
 * @param {string} path
 * @param {(path: string) => string} hrefOf
 */
export function crumbs(top, path, hrefOf) {
  const steps = path ? path.split("/") : [];
  const above = [top, ...steps].slice(0, -1).map((name, depth) => {
    const to = steps.slice(0, depth).join("/");
    return [h("a", { href: hrefOf(to), "data-path": to }, words(name)), icon("right")];
  });
  const heading = h("h1", {}, words(steps.at(-1) ?? top));
  return h("nav", { class: "crumbs", "aria-label": "Folders above" }, above.flat(), heading);
}

/**
 * On a phone, each row becomes a block with the headings as labels.
 * @param {string[]} headings an empty one is for the row's buttons
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const head = headings.map((text) => h("th", { scope: "col" }, text || h("span", "unseen", "Actions")));
  /** @type {(child: Child, at: number) => HTMLElement} */
  const cell = (child, at) => h("td", { "data-label": headings[at] }, h("div", {}, child));
  const body = h("tbody");
  for (const cells of rows) body.append(h("tr", {}, cells.map(cell)));
  return h("table", {}, h("thead", {}, h("tr", {}, head)), body);
}

/**
 * Takes the place of a page's heading while something is selected.
 * @param {HTMLElement} bar
 * @param {string} text empty if nothing is
 * @param {() => void} clear
 * @param {Child} tools
 */
export function showSelection(bar, text, clear, tools) {
  bar.hidden = !text;
  fill(
    bar,
    iconButton("Clear the selection", "close", clear),
    h("strong", { role: "status" }, text),
    h("div", "tools", tools),
  );
}

export const selectionBar = () =>
  h("div", { class: "selection-bar", role: "group", "aria-label": "Selection", hidden: true });

export const logo = () =>
  h("span", "logo", h("img", { src: new URL("../icon.svg", import.meta.url), alt: "" }), h("span", {}, "Tidemark"));
