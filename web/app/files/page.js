// The page of one folder.

import { hasCode, isAbort } from "../core/api.js";
import { around, fill, h } from "../core/dom.js";
import { drive, driveEvents, folderHref, mayWrite, revealHref, titleOf } from "../core/drive.js";
import { bytes, count, plural } from "../core/format.js";
import { hasThumbnail } from "../core/kinds.js";
import { onChanges } from "../core/live.js";
import { isFolder, originalOf, parentOf, thumbnailUrl } from "../core/names.js";
import { go, href, reload, setTitle } from "../core/route.js";
import { recall, remember } from "../core/settings.js";
import { actionButton, badge, button, crumbs, selectionBar, showSelection } from "../ui/controls.js";
import { comparing, entryCells, merged, sortingHeadings } from "../ui/entries.js";
import { icon } from "../ui/icons.js";
import { List } from "../ui/list.js";
import { menuButton } from "../ui/menu.js";
import { failure, notice } from "../ui/states.js";
import { among, openViewer } from "../ui/viewer.js";
import { chooseFiles } from "../uploads/pick.js";
import { upload } from "../uploads/plan.js";
import { actionsFor, describeFile, newFolder, rename } from "./actions.js";
import { resolveConflict } from "./conflicts.js";
import { Dragging } from "./dragging.js";
import { Folder } from "./folder.js";
import { downloadFolder, trash } from "./ops.js";
import { rewind } from "./rewind.js";
import { share } from "./share.js";

/** The selection's bar has buttons for these, and a menu for the rest. */
const COMMON = ["Download", "Share", "Move", "Delete"];

/** @type {import("../core/route.js").Page} */
export const filesPage = (main, route) => new FolderPage(main, route).load();

class FolderPage {
  #main;
  #signal;
  #folder;
  /** @type {List<Wire.Entry>} */
  #list;
  #dragging;
  /** The name to select once it has been read. */
  #wanted;
  /** @type {import("../ui/entries.js").Order} */
  #order = recall("order") ?? { by: "name", descending: false };
  #head = h("header", "page-head");
  #bar = selectionBar();
  #banner = h("div", { class: "banner", hidden: true });
  #empty = h("div", "cover");
  #status = h("footer", "status");
  #isMounted = false;

  /**
   * @param {HTMLElement} main
   * @param {import("../core/route.js").Route} route
   */
  constructor(main, { path, query, signal }) {
    const place = { namespaceId: query.get("ns") ?? drive.me.homeNamespaceId, path };
    this.#main = main;
    this.#signal = signal;
    this.#wanted = query.get("focus");
    const folder = (this.#folder = new Folder(place, signal, () => this.#show()));
    this.#dragging = new Dragging(folder);
    const onSort = () => (remember("order", this.#order), this.#show("top"));
    this.#list = new List(
      {
        label: "Files",
        headings: sortingHeadings(this.#order, onSort),
        key: (entry) => entry.fileId,
        cells: (entry) => this.#cells(entry),
        open: (entry) => this.#open(entry),
        actions: (entries) => actionsFor(entries, folder),
        onSelect: () => this.#showSelection(),
        decorate: (row, entry) => this.#dragging.decorate(row, entry, () => this.#list.groupOf(entry)),
      },
      signal,
    );
    this.#list.element.addEventListener("keydown", (event) => this.#press(event));
  }

  async load() {
    onChanges(this.#signal, (changes) => this.#follow(changes));
    driveEvents.addEventListener("shares", () => this.#isMounted && this.#showHead(), { signal: this.#signal });
    try {
      await this.#folder.load();
    } catch (error) {
      if (isAbort(error)) return;
      const links = [
        h("a", { class: "button primary", href: href("files") }, "Go to Files"),
        h("a", { class: "button", href: href("trash") }, "Open the trash"),
      ];
      const gone = notice(
        "folder",
        "This folder is not here",
        "It may have been moved or deleted, or is no longer shared with you.",
        links,
      );
      fill(this.#main, hasCode(error, "not_found", "not_a_folder") ? gone : failure(error, reload));
    }
  }

  /** @param {Wire.Change[] | null} changes */
  #follow(changes) {
    if (!changes) return reload();
    for (const change of changes) {
      const fate = this.#folder.fate(change);
      if (fate === null) return reload();
      if (fate && fate.path !== this.#folder.place.path) return go(folderHref(fate), "replace");
    }
    return this.#folder.apply(changes);
  }

  /** @param {"top"} [view] */
  #show(view) {
    const folder = this.#folder;
    if (!isFolder(folder.entry)) return go(revealHref(folder.place), "replace");
    if (!this.#isMounted) this.#mount();
    const entries = view
      ? folder.list().sort(comparing(this.#order))
      : merged(this.#list.items.filter(folder.holds), folder.takeFresh(), this.#order);
    this.#empty.hidden = entries.length > 0 || !folder.isWhole;
    this.#list.show(entries, view);
    const size = bytes(entries.reduce((sum, entry) => sum + entry.size, 0));
    fill(
      this.#status,
      folder.isWhole ? `${plural(entries.length, "item")} · ${size}` : `${count(entries.length)} so far…`,
    );
    this.#showConflicts(entries.filter((entry) => entry.kind === "file" && originalOf(entry.name)));
    const at = this.#wanted ? entries.findIndex((entry) => entry.name === this.#wanted) : -1;
    if (at < 0) return;
    this.#wanted = null;
    this.#list.select([entries[at]]);
    this.#list.reveal(at);
  }

  #mount() {
    this.#isMounted = true;
    this.#showHead();
    const listing = h("div", "listing", this.#list.element, this.#empty);
    fill(this.#main, h("div", "heads", this.#head, this.#bar), this.#banner, listing, this.#status);
    this.#dragging.watch(this.#main, this.#signal);
    if (document.activeElement === this.#main) this.#list.focus();
  }

  #showHead() {
    const folder = this.#folder;
    const [canWrite, top] = [mayWrite(folder.namespaceId), titleOf(folder.place.namespaceId)];
    const name = folder.entry.name ?? top;
    const choose = async (/** @type {boolean} */ whole) => upload(await chooseFiles(whole), folder.place, folder);
    /** @type {() => import("../ui/menu.js").Actions} */
    const uploads = () => [
      { label: "Files", icon: "file", run: () => choose(false) },
      { label: "A folder", icon: "folder", run: () => choose(true) },
    ];
    /** @type {() => import("../ui/menu.js").Actions} */
    const more = () => [
      !!folder.entry.name && { label: "Share this folder", icon: "people", run: () => share(folder.entry) },
      { label: "Download as a zip", icon: "download", run: () => downloadFolder(folder.id) },
      canWrite && { label: "Rewind this folder", icon: "rewind", run: () => rewind(folder.id, name) },
      {
        label: "Find conflicted copies",
        icon: "warning",
        run: () => go(href("search", "", { q: '"conflicted copy"' })),
      },
    ];
    const tools = canWrite
      ? [
          menuButton("Upload", uploads, { icon: "upload", look: "primary compact" }),
          button("New folder", () => newFolder(folder), { icon: "newFolder", look: "compact" }),
        ]
      : [badge("View only")];
    const trail = crumbs(top, folder.place.path, (path) => folderHref({ ...folder.place, path }));
    fill(this.#head, trail, h("div", "tools", tools, menuButton("More for this folder", more)));
    const advice = canWrite
      ? "Drop files or whole folders here, or choose some to upload."
      : "What its members add will show here.";
    fill(
      this.#empty,
      notice(
        "upload",
        "Nothing here yet",
        advice,
        canWrite && button("Choose files", () => void choose(false), { look: "primary" }),
      ),
    );
    setTitle(name);
  }

  /** @param {Wire.Entry[]} copies */
  #showConflicts(copies) {
    this.#banner.hidden = copies.length === 0;
    const text = `This folder has ${count(copies.length)} conflicted ${copies.length === 1 ? "copy" : "copies"}. Two devices changed a file at once, and both changes were kept.`;
    const review =
      mayWrite(this.#folder.namespaceId) && button("Review", () => resolveConflict(copies[0], this.#folder));
    fill(this.#banner, icon("warning"), h("span", {}, text), review);
  }

  #showSelection() {
    const entries = this.#list.selection;
    const actions = entries.length ? actionsFor(entries, this.#folder) : [];
    const [common, rest] = [true, false].map((wanted) =>
      actions.filter(({ label }) => COMMON.includes(label) === wanted),
    );
    const tools = [
      ...common.map((action) => actionButton(action, "compact")),
      menuButton("More for the selection", () => rest),
    ];
    const clear = () => (this.#list.select([]), this.#list.focus());
    showSelection(this.#bar, entries.length ? `${count(entries.length)} selected` : "", clear, tools);
  }

  /** @param {Wire.Entry} entry */
  #cells(entry) {
    const canDraw = entry.kind === "file" && entry.size > 0 && !entry.infection && hasThumbnail(entry.name);
    const marks = [!!originalOf(entry.name) && badge("Conflict", "warn"), !!entry.infection && badge("Malware", "bad")];
    const note = entry.symlinkTarget && `Symlink to ${entry.symlinkTarget}`;
    return entryCells(entry, { thumbnail: canDraw ? thumbnailUrl(entry) : undefined, marks, note });
  }

  /** @param {Wire.Entry} entry */
  #open(entry) {
    if (isFolder(entry)) return go(folderHref(this.#folder.placeOf(entry.name)));
    if (entry.kind === "symlink") return;
    const describe = (/** @type {Wire.Entry} */ file) => {
      const actions = actionsFor([file], this.#folder).filter(({ label }) => label === "Share" || label === "Versions");
      return { ...describeFile(file), actions };
    };
    const onClose = (/** @type {Wire.Entry} */ last) => {
      const at = this.#list.items.findIndex((it) => it.fileId === last.fileId);
      if (at >= 0) this.#list.reveal(at);
    };
    openViewer(entry, { describe, neighbour: among(this.#list.items.filter((it) => it.kind === "file")), onClose });
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.repeat || around(event, "button, input")) return;
    const [{ place, namespaceId }, { key }] = [this.#folder, event];
    const isDelete = key === "Delete" || (key === "Backspace" && event.metaKey);
    if (key === "Backspace" && !isDelete && place.path) {
      return go(folderHref({ ...place, path: parentOf(place.path) }, this.#folder.entry.name));
    }
    const entries = mayWrite(namespaceId) && (isDelete || key === "F2") ? this.#list.targets : [];
    if (entries.length > 0 && isDelete) trash(entries);
    else if (entries.length === 1) rename(entries[0]);
  }
}
