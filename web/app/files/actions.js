// What can be done to a folder's entries, for menus, the selection's bar and keys alike.

import { mayWrite } from "../core/drive.js";
import { bytes, moment } from "../core/format.js";
import { kindOf } from "../core/kinds.js";
import { contentUrl, inside, isFolder, namespaceOf, originalOf, splitName, thumbnailUrl } from "../core/names.js";
import { Problem, url } from "../core/api.js";
import { field } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { resolveConflict } from "./conflicts.js";
import { commit, copy, download, move, subject, trash } from "./ops.js";
import { pickFolder } from "./picker.js";
import { rewind } from "./rewind.js";
import { share } from "./share.js";
import { showVersions } from "./versions.js";

/** @typedef {import("./folder.js").Folder} Folder */

/**
 * @param {string} title
 * @param {string} verb
 * @param {string} value
 * @param {(name: string) => Promise<unknown>} use
 */
function askName(title, verb, value, use) {
  const name = field("Name", "name", { value, maxlength: 255 });
  const asked = ask(title, name, verb, (values) => {
    // The server would take it for a path.
    if (values.name.includes("/")) throw new Problem("invalid_name", "a name cannot contain a slash", 400);
    return use(values.name);
  });
  name.querySelector("input")?.setSelectionRange(0, splitName(value)[0].length);
  return asked;
}

/** @param {Folder} folder */
export const newFolder = (folder) =>
  askName("New folder", "Create", "", (path) => commit([{ op: "mkdir", parentId: folder.id, path }]));

/** @param {Wire.Entry} entry */
export const rename = ({ fileId, parentId, name }) =>
  askName(
    "Rename",
    "Rename",
    name,
    async (to) => to === name || commit([{ op: "move", fileId, toParentId: parentId, to }]),
  );

/**
 * @param {Wire.Entry[]} entries
 * @param {Folder} folder
 * @returns {import("../ui/controls.js").Action[]}
 */
export function actionsFor(entries, folder) {
  const [entry, isOne, canWrite] = [entries[0], entries.length === 1, mayWrite(folder.namespaceId)];
  const moveTo = () =>
    pickFolder(`Move ${subject(entries)}`, "Move here", folder.place, entries, (id) => move(entries, id));
  const copyTo = () =>
    pickFolder(`Copy ${subject(entries)}`, "Copy here", folder.place, entries, (id) => copy(entries, id));
  const canRewind = isOne && isFolder(entry) && mayWrite(namespaceOf(inside(entry)));
  const isConflict = isOne && canWrite && entry.kind === "file" && !!originalOf(entry.name);
  /** @type {import("../ui/menu.js").Actions} */
  const actions = [
    isConflict && { label: "Resolve the conflict", icon: "warning", run: () => resolveConflict(entry, folder) },
    { label: "Download", icon: "download", run: () => download(entries, folder) },
    isOne && { label: "Share", icon: "people", run: () => share(entry) },
    isOne && canWrite && { label: "Rename", icon: "rename", run: () => rename(entry) },
    canWrite && { label: "Move", icon: "move", run: moveTo },
    { label: "Copy", icon: "copy", run: copyTo },
    isOne && entry.kind === "file" && { label: "Versions", icon: "history", run: () => showVersions(entry) },
    canRewind && { label: "Rewind", icon: "rewind", run: () => rewind(inside(entry), entry.name) },
    canWrite && { label: "Delete", icon: "trash", run: () => trash(entries), danger: true },
  ];
  return actions.filter((action) => !!action);
}

/**
 * For the viewer.
 * @param {Pick<Wire.Entry, "fileId" | "fileVersionId" | "name" | "size" | "mtime">} file
 * @returns {import("../ui/viewer.js").Shown}
 */
export function describeFile(file) {
  const needsDrawing = kindOf(file.name) === "raw" || /\.jpe?g$/i.test(file.name);
  return {
    name: file.name,
    size: file.size,
    content: contentUrl(file),
    picture: needsDrawing ? url(thumbnailUrl(file), { size: "large" }) : undefined,
    caption: [bytes(file.size), file.mtime && moment(file.mtime)].filter(Boolean).join(" · "),
  };
}
