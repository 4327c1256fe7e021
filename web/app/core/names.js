// Paths, names and ids, and the routes that they lead to.

import { url } from "./api.js";

/** @typedef {{namespaceId: string, path: string}} Place */

/** @param {string[]} parts */
export const join = (...parts) => parts.filter(Boolean).join("/");

/** @param {string} path */
export const parentOf = (path) => path.slice(0, Math.max(0, path.lastIndexOf("/")));

/** @param {string} path */
export const nameOf = (path) => path.slice(path.lastIndexOf("/") + 1);

/** @param {string} path */
export const encodePath = (path) => path.split("/").map(encodeURIComponent).join("/");

/** @type {(path: string, folder: string) => boolean} */
export const isWithin = (path, folder) => `${path}/`.startsWith(folder && `${folder}/`);

/** @param {string} name */
export function splitName(name) {
  const dot = name.lastIndexOf(".");
  return dot > 0 ? [name.slice(0, dot), name.slice(dot)] : [name, ""];
}

/** @param {string} name */
export const extensionOf = (name) => splitName(name)[1].slice(1).toLowerCase();

/**
 * Close to how the server compares names. Where they differ, it has the last word.
 * @param {string} name
 */
export const fold = (name) => name.normalize().toLowerCase();

/**
 * @param {string} name
 * @param {{has(folded: string): boolean}} taken
 */
export function freeName(name, taken) {
  const [stem, extension] = splitName(name);
  let free = name;
  for (let number = 2; taken.has(fold(free)); number++) free = `${stem} (${number})${extension}`;
  return free;
}

const CONFLICT = / \([^/]*'s conflicted copy \d{4}-\d\d-\d\d(?: \d+)?\)(?=(?:\.[^.]*)?$)/;

/**
 * The name that a conflicted copy was made from, if this is one.
 * @param {string} name
 */
export function originalOf(name) {
  const mark = name.includes("conflicted copy") && CONFLICT.exec(name);
  if (!mark) return undefined;
  // The match begins at the first bracket, which may be the original's own.
  const start = name.lastIndexOf(" (", name.lastIndexOf("'s conflicted copy"));
  return name.slice(0, start) + name.slice(mark.index + mark[0].length);
}

// The app ships with its server, so it may know how that spells ids, as the SDK does.

/** @param {string} id of an entry or an album */
export const namespaceOf = (id) => `ns_${id.split("_")[1].slice(0, 16)}`;

/** @param {string} namespaceId */
export const rootOf = (namespaceId) => `f_${namespaceId.slice(3)}`.padEnd(42, "0");

/** @param {Wire.Named} entry */
export const isFolder = ({ kind }) => kind === "folder" || kind === "mount";

/**
 * The folder that holds an entry's children: itself, or the root of what a mount shows.
 * @param {Wire.Entry} entry
 */
export const inside = (entry) => (entry.mountedNamespaceId ? rootOf(entry.mountedNamespaceId) : entry.fileId);

/** @type {(kind: "entries" | "content", place: Place) => string} */
export const routeTo = (kind, { namespaceId, path }) => `/v1/namespaces/${namespaceId}/${join(kind, encodePath(path))}`;

/** @typedef {{fileId: string, fileVersionId?: string}} Versioned */

/** @param {Versioned} file */
export const contentUrl = (file) => url(`/v1/files/${file.fileId}/content`, { versionId: file.fileVersionId });

/** @param {Versioned} file */
export const thumbnailUrl = (file) => url(`/v1/files/${file.fileId}/thumbnail`, { versionId: file.fileVersionId });
