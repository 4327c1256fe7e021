// The page of all albums, and the page of one.

import { all, del, get, put } from "../core/api.js";
import { fill, h, words } from "../core/dom.js";
import { isHome, mayWrite, titleOf } from "../core/drive.js";
import { plural } from "../core/format.js";
import { inTurn, onChanges } from "../core/live.js";
import { namespaceOf } from "../core/names.js";
import { go, href, setTitle } from "../core/route.js";
import { button, pageHead } from "../ui/controls.js";
import { ask, confirmThen } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { menuButton } from "../ui/menu.js";
import { notice } from "../ui/states.js";
import { albumName, changeMembers, createAlbum, readAlbums } from "./albums.js";
import { Gallery } from "./gallery.js";

/** @typedef {import("../core/route.js").Page} Page */

const toPhotos = () => h("a", { class: "button primary", href: href("photos") }, "Choose photos");

/** @type {Page} */
export const albumsPage = (main, route) => (route.path ? albumPage(main, route) : shelfPage(main, route));

/** @type {Page} */
async function shelfPage(main, { signal }) {
  setTitle("Albums");
  const covers = new IntersectionObserver(async (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      covers.unobserve(target);
      /** @type {{photos: Wire.Photo[]}} */
      const { photos } = await get(`/v1/albums/${target.getAttribute("data-album")}/photos`, { limit: 4 }, signal);
      const src = photos.find((photo) => photo.hasPreview)?.thumbnailUrl;
      if (src) fill(target, h("img", { src, alt: "" }));
    }
  });
  signal.addEventListener("abort", () => covers.disconnect());

  /** @param {Wire.Album} album */
  function albumCard({ albumId, name, memberCount }) {
    const [cover, namespaceId] = [
      h("span", { class: "album-cover", "data-album": albumId }, icon("album")),
      namespaceOf(albumId),
    ];
    if (memberCount) covers.observe(cover);
    const where = !isHome(namespaceId) && [" · in ", words(titleOf(namespaceId))];
    return h(
      "a",
      { class: "album", href: href("albums", albumId) },
      cover,
      h("strong", {}, words(name)),
      h("small", {}, plural(memberCount, "item"), where),
    );
  }

  const create = () => ask("New album", albumName(), "Create", ({ name }) => createAlbum(name));
  const [head, body] = [
    pageHead("Albums", button("New album", create, { icon: "plus", look: "primary compact" })),
    h("div", "scroll"),
  ];
  const load = inTurn(async () => {
    const albums = await readAlbums(signal);
    const empty = notice(
      "album",
      "No albums yet",
      "Select photos in the timeline to gather them in one. No file is moved or copied.",
      toPhotos(),
    );
    covers.disconnect();
    fill(body, albums.length ? h("div", "albums", albums.map(albumCard)) : empty);
  });
  onChanges(signal, (changes) => (changes?.some((change) => change.operation === "album") ?? true) && load());
  await load();
  fill(main, head, body);
}

/** @type {Page} */
async function albumPage(main, { path: albumId, signal }) {
  const route = `/v1/albums/${encodeURIComponent(albumId)}`;
  /** @type {Wire.Album} */
  let album = await get(route, {}, signal);
  const canChange = mayWrite(namespaceOf(albumId));
  const empty = notice(
    "album",
    "This album is empty",
    "Select photos in the timeline, and add them to it.",
    toPhotos(),
  );
  const remove = (/** @type {Wire.Photo[]} */ photos) => changeMembers(albumId, "remove", photos).then(() => true);
  const gallery = new Gallery(
    main,
    signal,
    empty,
    (photos) => canChange && { label: "Remove from the album", icon: "close", run: () => remove(photos) },
  );
  /** @type {Set<string>} */
  let members = new Set();
  let isDeleting = false;

  const load = inTurn(async () => {
    /** @type {Wire.Photo[]} */
    let photos;
    [album, photos] = await Promise.all([get(route, {}, signal), all(`${route}/photos`, "photos", signal)]);
    members = new Set(photos.map((photo) => photo.fileId));
    setTitle(album.name);
    fill(gallery.heading, words(album.name));
    const months = [...Map.groupBy(photos, (photo) => photo.takenAt.slice(0, 7))];
    const sections = months.map(([, group]) => {
      const newestFirst = group.toReversed();
      return { from: group[0].takenAt, to: newestFirst[0].takenAt, count: group.length, read: async () => newestFirst };
    });
    await gallery.show(
      sections.reverse(),
      months.map(([month, group]) => ({ month, photosCount: group.length })),
    );
  });

  const rename = () => ask("Rename the album", albumName(album.name), "Rename", ({ name }) => put(route, { name }));
  const destroy = async () => {
    isDeleting = true;
    await del(route).then(
      () => go(href("albums"), "replace"),
      (error) => ((isDeleting = false), Promise.reject(error)),
    );
  };
  /** @type {() => import("../ui/menu.js").Actions} */
  const more = () => [
    { label: "Rename", icon: "rename", run: rename },
    {
      label: "Delete the album",
      icon: "trash",
      danger: true,
      run: () => confirmThen(`Delete “${album.name}”?`, "Its photos stay where they are.", "Delete", destroy),
    },
  ];
  fill(gallery.tools, canChange && menuButton("More for this album", more));
  /** @param {Wire.Change} change */
  const matters = ({ operation, entry }) =>
    operation === "album" || operation === "restore" || members.has(entry.fileId);
  onChanges(signal, (changes) => !isDeleting && (changes?.some(matters) ?? true) && load());
  await load();
}
