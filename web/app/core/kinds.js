// What a file is, by its extension.

import { extensionOf, isFolder } from "./names.js";

const KINDS = {
  image: "jpg jpeg png gif webp avif bmp svg",
  // Only the server can draw these.
  raw: "heic heif tif tiff dng nef cr2 cr3 arw orf pef rw2 raf",
  video: "mp4 m4v mov 3gp webm mkv",
  audio: "mp3 m4a ogg opus flac wav",
  pdf: "pdf",
  text: "txt md rst log rtf doc docx odt",
  sheet: "csv tsv xls xlsx ods",
  slides: "ppt pptx odp",
  code: "c h cpp rs go py js ts java rb sh html css json xml toml yaml yml sql",
  archive: "zip tar gz xz bz2 zst 7z rar iso",
};

/** @typedef {keyof typeof KINDS | "file"} Kind */

const BY_EXTENSION = new Map(
  Object.entries(KINDS).flatMap(([kind, list]) => list.split(" ").map((extension) => [extension, kind])),
);

/** @param {string} name */
export const kindOf = (name) => /** @type {Kind} */ (BY_EXTENSION.get(extensionOf(name)) ?? "file");

/**
 * Whether the server can draw it.
 * @param {string} name
 */
export const hasThumbnail = (name) => kindOf(name) === "raw" || /\.(jpe?g|png|gif|webp)$/i.test(name);

/** @param {Wire.Named} entry */
export function iconOf(entry) {
  if (isFolder(entry)) return entry.kind === "mount" ? "mount" : "folder";
  const kind = entry.kind === "symlink" ? "link" : kindOf(entry.name);
  return kind === "raw" ? "image" : kind;
}
