// Chooses a folder to move or copy to.

import { isAbort, pages, Problem } from "../core/api.js";
import { fill, h, words } from "../core/dom.js";
import { describePlace, mayWrite } from "../core/drive.js";
import { inside, isFolder, join, namespaceOf, parentOf, routeTo } from "../core/names.js";
import { iconButton } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { comparing, emblem } from "../ui/entries.js";
import { icon } from "../ui/icons.js";
import { explain } from "../ui/states.js";

const SHOWN_FOLDERS = 2000;

/**
 * @param {string} title
 * @param {string} verb
 * @param {import("../core/names.js").Place} place where to begin
 * @param {Wire.Entry[]} sources which cannot be entered
 * @param {(folderId: string) => Promise<unknown>} use
 */
export async function pickFolder(title, verb, place, sources, use) {
  const barred = new Set(sources.map((entry) => entry.fileId));
  const [trail, folders] = [
    h("div", "picker-head"),
    h("div", { class: "picker", role: "group", "aria-label": "Folders", tabindex: -1 }),
  ];
  let reading = new AbortController();
  /** @type {Promise<string>} */
  let chosen;

  /** @param {string} path */
  function enter(path) {
    reading.abort();
    const { signal } = (reading = new AbortController());
    const up = iconButton("Up one folder", "left", () => enter(parentOf(path)));
    up.disabled = !path;
    fill(trail, up, h("strong", { "aria-live": "polite" }, words(describePlace({ ...place, path }))));
    fill(folders).focus();
    chosen = new Promise((resolve, reject) => list(path, signal, resolve).catch(reject));
    chosen.catch((error) => isAbort(error) || fill(folders, h("p", "problem", explain(error))));
  }

  /** @type {(path: string, signal: AbortSignal, found: (folderId: string) => void) => Promise<void>} */
  async function list(path, signal, found) {
    /** @type {Wire.Entry[]} */
    const entries = [];
    /** @param {Wire.Entry} entry */
    const row = (entry) =>
      h(
        "button",
        { type: "button", disabled: barred.has(entry.fileId), onclick: () => enter(join(path, entry.name)) },
        emblem(entry),
        words(entry.name),
        icon("right"),
      );
    for await (const page of pages(routeTo("entries", { ...place, path }), signal)) {
      found(inside(page));
      entries.push(...page.children.filter(isFolder));
      fill(
        folders,
        entries
          .sort(comparing({ by: "name", descending: false }))
          .slice(0, SHOWN_FOLDERS)
          .map(row),
      );
      if (entries.length >= SHOWN_FOLDERS)
        return folders.append(h("p", "hint", `Only ${SHOWN_FOLDERS} folders are listed.`));
    }
    if (entries.length === 0) fill(folders, h("p", "hint", "No folders in here."));
  }

  enter(place.path);
  const folderId = await ask(title, [trail, folders], verb, async () => {
    if (mayWrite(namespaceOf(await chosen))) return chosen;
    throw new Problem("forbidden", "you can only view that folder", 403);
  });
  reading.abort();
  if (folderId) await use(folderId);
}
