// Compares what was picked with what is there, so that a second try sends only what is missing and
// nothing is replaced unasked.

import { all, get } from "../core/api.js";
import { plural } from "../core/format.js";
import { fold, freeName, inside, isFolder, join, nameOf, parentOf, routeTo } from "../core/names.js";
import { commit } from "../files/ops.js";
import { ask, choices } from "../ui/dialog.js";
import { toast } from "../ui/toast.js";
import { enqueue, isPending, queue } from "./queue.js";

/** @typedef {import("../core/names.js").Place} Place */
/** @typedef {Map<string, Wire.Entry>} Siblings by folded name */

/** @type {(entries: Wire.Entry[]) => Siblings} */
const byName = (entries) => new Map(entries.map((entry) => [fold(entry.name), entry]));

/**
 * Reads each folder that exists below a place, once.
 * @param {Place} place
 * @param {Wire.Entry[]} [top] its own children, if they are known
 */
function reader(place, top) {
  /** @type {Map<string, Siblings>} */
  const read = new Map(top ? [["", byName(top)]] : []);
  /** @type {(path: string) => Promise<Siblings>} */
  return async function siblingsIn(path) {
    let siblings = read.get(path);
    if (siblings) return siblings;
    const entry = path ? (await siblingsIn(parentOf(path))).get(fold(nameOf(path))) : null;
    const exists = !path || (entry && isFolder(entry));
    siblings = byName(
      exists ? await all(routeTo("entries", { ...place, path: join(place.path, path) }), "children") : [],
    );
    read.set(path, siblings);
    return siblings;
  };
}

/** @param {string[]} paths */
function askAboutClashes(paths) {
  const title =
    paths.length === 1 ? `“${nameOf(paths[0])}” is already here` : `${plural(paths.length, "file")} are already here`;
  const options = choices("rule", [
    ["replace", "Replace", "What is here now stays among its versions."],
    ["both", "Keep both", "The upload gets a number after its name."],
    ["skip", "Skip", "Upload only what is new."],
  ]);
  return ask(title, options, "Upload", async ({ rule }) => rule);
}

/**
 * @param {import("./pick.js").Picked} picked
 * @param {Place} place
 * @param {import("../files/folder.js").Folder} [folder] the one at that place, if it is open
 */
export async function upload({ files, emptyFolders, unreadable }, place, folder) {
  if (unreadable.length)
    toast(`The browser could not read ${plural(unreadable.length, "item")}, such as “${unreadable[0]}”.`, {
      tone: "bad",
    });
  const siblingsIn = reader(place, folder?.isWhole ? folder.list() : undefined);
  const underWay = queue.uploads.filter((it) => isPending(it) && it.place.namespaceId === place.namespaceId);
  const ahead = new Map(underWay.map((it) => [fold(it.place.path), it.file]));
  const keyOf = (/** @type {string} */ path) => fold(join(place.path, path));
  const claimed = new Set(ahead.keys());
  const wanted = [];
  for (const { path, file } of files) {
    const siblings = await siblingsIn(parentOf(path));
    const there = siblings.get(fold(nameOf(path)));
    const stored = there?.kind === "file" ? { ...there, lastModified: Date.parse(there.mtime ?? "") } : undefined;
    const known = ahead.get(keyOf(path)) ?? stored;
    // Another upload is bringing that name, so neither may replace the other.
    const isTwin = claimed.has(keyOf(path));
    claimed.add(keyOf(path));
    if (known?.size !== file.size || known.lastModified !== file.lastModified)
      wanted.push({ path, file, there: isTwin ? undefined : there, isTwin, siblings });
  }
  const clashes = wanted.filter(({ there }) => there).map(({ path }) => path);
  const rule = clashes.length ? await askAboutClashes(clashes) : "none";
  if (!rule) return;
  const same = files.length - wanted.length;
  if (same) toast(`Left out ${plural(same, "file")} already here with the same size and date.`);
  const twins = wanted.filter(({ isTwin }) => isTwin).length;
  if (twins) toast(`Numbered ${plural(twins, "file")} that had the name of another upload.`, { tone: "warn" });

  const tasks = wanted
    .filter(({ there }) => !there || rule !== "skip")
    .map(({ path, file, there, isTwin, siblings }) => {
      const isReplaced = rule === "replace" && there?.kind === "file";
      const has = (/** @type {string} */ name) => siblings.has(name) || claimed.has(keyOf(join(parentOf(path), name)));
      const name = isTwin || (there && !isReplaced) ? freeName(nameOf(path), { has }) : nameOf(path);
      claimed.add(keyOf(join(parentOf(path), name)));
      // With a base, an edit that lands meanwhile is kept too.
      const baseVersionId = isReplaced ? there.fileVersionId : undefined;
      return { file, place: { ...place, path: join(place.path, parentOf(path), name) }, baseVersionId };
    });
  enqueue(tasks);
  if (emptyFolders.length === 0) return;
  const parentId = inside(await get(routeTo("entries", place), { limit: 1 }));
  await commit(emptyFolders.map((path) => ({ op: "mkdir", parentId, path })));
}
