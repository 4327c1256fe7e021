// A grid with its scrubber, its viewer and what can be done to its photos. The timeline and each
// album are one.

import { get, url } from "../core/api.js";
import { fill, h, save } from "../core/dom.js";
import { locate, mayWrite, revealHref } from "../core/drive.js";
import { bytes, count, plural, taken } from "../core/format.js";
import { contentUrl, namespaceOf } from "../core/names.js";
import { go } from "../core/route.js";
import { trash } from "../files/ops.js";
import { share } from "../files/share.js";
import { actionButton, selectionBar, showSelection } from "../ui/controls.js";
import { explain } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { openViewer } from "../ui/viewer.js";
import { addToAlbum } from "./albums.js";
import { Grid } from "./grid.js";
import { Scrubber } from "./scrubber.js";

/** A browser asks before it saves several files, and takes them slowly. */
const DOWNLOADS = 10;

/** @typedef {import("../ui/controls.js").Action} Action */
/** @typedef {{photo: Wire.Photo, ordinal: number}} Viewed */

export class Gallery {
  heading = h("h1");
  tools = h("div", "tools");
  #grid;
  #scrubber;
  #removal;
  #bar = selectionBar();
  #total = h("span", "hint");
  #cover = h("div", { class: "cover", hidden: true });
  #date = h("input", {
    type: "date",
    "aria-label": "Jump to a date",
    title: "Jump to a date",
    oninput: () => this.#jump(),
  });

  /**
   * @param {HTMLElement} main
   * @param {AbortSignal} signal
   * @param {HTMLElement} empty shows while there are no photos
   * @param {(photos: Wire.Photo[]) => Action | false} [removal] in place of deleting them
   */
  constructor(main, signal, empty, removal) {
    this.#removal = removal;
    this.#scrubber = new Scrubber((ordinal) => this.#grid.scrubTo(ordinal), signal);
    /** @type {import("./grid.js").Hooks} */
    const hooks = {
      open: (spot) => this.#open(spot),
      onSelect: () => this.#showSelection(),
      onError: (error) => toast(explain(error), { tone: "bad" }),
      onMove: (ordinal, time) => {
        this.#scrubber.mark(ordinal, time);
        if (document.activeElement !== this.#date) this.#date.value = time.slice(0, 10);
      },
    };
    this.#grid = new Grid(hooks, signal);
    const head = h(
      "header",
      "page-head",
      h("div", "line", this.heading, this.#total),
      h("div", "tools", this.#date, this.tools),
    );
    fill(
      main,
      h("div", "heads", head, this.#bar),
      h("div", "gallery", this.#grid.element, this.#scrubber.element, fill(this.#cover, empty)),
    );
    if (document.activeElement === main) this.#grid.element.focus();
  }

  /**
   * @param {import("./layout.js").Section[]} sections newest first
   * @param {Wire.Month[]} months oldest first
   */
  async show(sections, months) {
    const total = months.reduce((sum, month) => sum + month.photosCount, 0);
    this.#scrubber.show(months);
    await this.#grid.show(sections);
    this.#total.textContent = total ? plural(total, "item") : "";
    this.#cover.hidden = total > 0;
    this.#date.hidden = total === 0;
  }

  #jump() {
    // A year that is being typed passes through 0002, 0020 and 0202.
    if (this.#date.value >= "1000") this.#grid.jumpTo(this.#date.value);
  }

  #showSelection() {
    const photos = [...this.#grid.selected.values()];
    const clear = () => (this.#grid.select([]), this.#grid.element.focus());
    const canDelete = photos.every((photo) => mayWrite(namespaceOf(photo.fileId)));
    const download = () => photos.forEach((photo) => save(contentUrl(photo), photo.name));
    /** @type {import("../ui/menu.js").Actions} */
    const actions = [
      { label: "Add to an album", icon: "album", run: () => addToAlbum(photos) },
      photos.length <= DOWNLOADS && { label: "Download", icon: "download", run: async () => (download(), true) },
      this.#removal
        ? this.#removal(photos)
        : canDelete && { label: "Delete", icon: "trash", run: () => trash(photos).then(() => true) },
    ];
    // One that was cancelled gives nothing, and leaves the selection.
    const tools = actions.map(
      (it) => it && actionButton({ ...it, run: async () => (await it.run()) && clear() }, "compact"),
    );
    showSelection(this.#bar, photos.length ? `${count(photos.length)} selected` : "", clear, tools);
  }

  /** @param {import("./layout.js").Spot} spot */
  #open(spot) {
    /** @type {(it: import("./layout.js").Spot) => Viewed} */
    const viewed = ({ section, index }) => ({ photo: (section.photos ?? [])[index], ordinal: section.first + index });
    openViewer(viewed(spot), {
      describe: ({ photo }) => describePhoto(photo),
      neighbour: ({ ordinal }, step) => this.#grid.spotOf(ordinal + step).then((it) => it && viewed(it)),
      onClose: ({ ordinal }) => this.#grid.reveal(ordinal),
    });
  }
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
