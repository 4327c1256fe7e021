// Viewing photos, and what can be done to them. The grid shows without it.

import { get, url } from "../core/api.js";
import { save } from "../core/dom.js";
import { locate, mayWrite, revealHref } from "../core/drive.js";
import { bytes, taken } from "../core/format.js";
import { contentUrl, namespaceOf } from "../core/names.js";
import { go } from "../core/route.js";
import { trash } from "../files/ops.js";
import { share } from "../files/share.js";
import { openViewer } from "../ui/viewer.js";
import { addToAlbum } from "./albums.js";

/** A browser asks before it saves several files, and takes them slowly. */
const DOWNLOADS = 10;

/** @typedef {{photo: Wire.Photo, ordinal: number}} Viewed */
/** @typedef {(photos: Wire.Photo[]) => import("../ui/controls.js").Action | false} Removal */

/**
 * Each gives something once it is done, and nothing if it was cancelled.
 * @param {Wire.Photo[]} photos
 * @param {Removal} [removal] in place of deleting them
 */
export function actionsFor(photos, removal) {
  const canDelete = photos.every((photo) => mayWrite(namespaceOf(photo.fileId)));
  const download = () => photos.forEach((photo) => save(contentUrl(photo), photo.name));
  /** @type {import("../ui/menu.js").Actions} */
  const actions = [
    { label: "Add to an album", icon: "album", run: () => addToAlbum(photos) },
    photos.length <= DOWNLOADS && { label: "Download", icon: "download", run: async () => (download(), true) },
    removal
      ? removal(photos)
      : canDelete && { label: "Delete", icon: "trash", run: () => trash(photos).then(() => true) },
  ];
  return actions;
}

/** @type {(grid: import("./grid.js").Grid, spot: import("./layout.js").Spot) => void} */
export function view(grid, spot) {
  /** @type {(it: import("./layout.js").Spot) => Viewed} */
  const viewed = ({ section, index }) => ({ photo: (section.photos ?? [])[index], ordinal: section.first + index });
  openViewer(viewed(spot), {
    describe: ({ photo }) => describePhoto(photo),
    neighbour: ({ ordinal }, step) => grid.spotOf(ordinal + step).then((it) => it && viewed(it)),
    onClose: ({ ordinal }) => grid.reveal(ordinal),
  });
}

/** @type {(photo: Wire.Photo) => import("../ui/viewer.js").Shown} */
function describePhoto(photo) {
  const { fileId, name, size, width, height } = photo;
  const reveal = async () =>
    go(revealHref(locate(namespaceOf(fileId), (await get(`/v1/files/${fileId}`)).path)), "replace");
  return {
    name,
    size,
    content: contentUrl(photo),
    picture: photo.hasPreview && !/\.gif$/i.test(name) ? url(photo.thumbnailUrl, { size: "large" }) : undefined,
    caption: [taken(photo.takenAt), width > 0 && `${width} × ${height}`, bytes(size)].filter(Boolean).join(" · "),
    actions: [
      { label: "Add to an album", icon: "album", run: () => addToAlbum([photo]) },
      { label: "Share", icon: "people", run: () => share({ fileId, name, size, kind: "file" }) },
      { label: "Show in its folder", icon: "folder", run: reveal },
    ],
  };
}
