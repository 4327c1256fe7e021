// Albums, over all the user's namespaces, and the ways to change them.

import { all, batches, freshKey, post } from "../core/api.js";
import { drive, mayWrite } from "../core/drive.js";
import { plural } from "../core/format.js";
import { namespaceOf } from "../core/names.js";
import { go, href } from "../core/route.js";
import { field, labelled, select } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { toast } from "../ui/toast.js";

const CHANGED_AT_ONCE = 5000;

/** @type {(signal?: AbortSignal) => Promise<Wire.Album[]>} */
export async function readAlbums(signal) {
  const lists = await Promise.all(
    [...drive.namespaces.keys()].map((id) => all(`/v1/namespaces/${id}/albums`, "albums", signal)),
  );
  return lists.flat().sort((one, other) => one.name.localeCompare(other.name));
}

/** @param {string} [value] */
export const albumName = (value) => field("Name", "name", { value, maxlength: 64 });

/** @type {(name: string) => Promise<Wire.Album>} */
export const createAlbum = (name) =>
  post(`/v1/namespaces/${drive.me.homeNamespaceId}/albums`, { name, idempotencyKey: freshKey() });

/** @type {(albumId: string, how: "add" | "remove", photos: Wire.Photo[]) => Promise<void>} */
export async function changeMembers(albumId, how, photos) {
  for (const batch of batches(photos, CHANGED_AT_ONCE)) {
    await post(`/v1/albums/${albumId}/photos`, { [how]: batch.map((photo) => photo.fileId) });
  }
}

/**
 * Gives the album, unless it is cancelled.
 * @param {Wire.Photo[]} photos
 */
export async function addToAlbum(photos) {
  const albums = (await readAlbums()).filter((album) => mayWrite(namespaceOf(album.albumId)));
  const name = albumName();
  const onchange = () => {
    name.hidden = choice.value !== "";
    name.querySelector("input")?.toggleAttribute("disabled", name.hidden);
  };
  /** @type {[string, string][]} */
  const options = albums.map((album) => [album.albumId, album.name]);
  const choice = select([["", "A new album"], ...options], { name: "albumId", onchange });
  const album = await ask(
    "Add to an album",
    [albums.length > 0 && labelled("Album", choice), name],
    "Add",
    async (values) => {
      const chosen = albums.find((it) => it.albumId === values.albumId) ?? (await createAlbum(values.name));
      await changeMembers(chosen.albumId, "add", photos);
      return chosen;
    },
  );
  if (album)
    toast(`Added ${plural(photos.length, "item")} to “${album.name}”.`, {
      action: ["Open", () => go(href("albums", album.albumId))],
    });
  return album;
}
