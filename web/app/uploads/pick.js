// Files from the user's computer, each with its path below where it is to go.

import { h } from "../core/dom.js";
import { join } from "../core/names.js";

/**
 * `unreadable` has the paths that the browser could not open.
 * @typedef {{files: {path: string, file: File}[], emptyFolders: string[], unreadable: string[]}} Picked
 */

/**
 * @param {boolean} isFolder
 * @returns {Promise<Picked>}
 */
export function chooseFiles(isFolder) {
  const input = h("input", { type: "file", multiple: true, webkitdirectory: isFolder, hidden: true });
  // Safari forgets an input that is not in the page.
  document.body.append(input);
  return new Promise((resolve) => {
    input.onchange = input.oncancel = () => {
      const files = Array.from(input.files ?? [], (file) => ({ path: file.webkitRelativePath || file.name, file }));
      input.remove();
      resolve({ files, emptyFolders: [], unreadable: [] });
    };
    input.click();
  });
}

/**
 * Call it during the drop, after which the browser takes the items away.
 * @param {DataTransfer} transfer
 */
export async function droppedFiles(transfer) {
  /** @type {Picked} */
  const picked = { files: [], emptyFolders: [], unreadable: [] };
  const walks = [...transfer.items].map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry ? walk(entry, "", picked) : file && picked.files.push({ path: file.name, file });
  });
  await Promise.all(walks);
  return picked;
}

/** @type {(entry: FileSystemEntry, parent: string, picked: Picked) => Promise<void>} */
async function walk(entry, parent, picked) {
  const path = join(parent, entry.name);
  try {
    if (entry.isFile) {
      const file = await new Promise((...ends) => /** @type {FileSystemFileEntry} */ (entry).file(...ends));
      return void picked.files.push({ path, file });
    }
    const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
    // It gives a hundred or so at a time.
    for (let isFirst = true; ; isFirst = false) {
      /** @type {FileSystemEntry[]} */
      const children = await new Promise((...ends) => reader.readEntries(...ends));
      if (children.length === 0) return void (isFirst && picked.emptyFolders.push(path));
      await Promise.all(children.map((child) => walk(child, path, picked)));
    }
  } catch {
    picked.unreadable.push(path);
  }
}
