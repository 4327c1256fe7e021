// Drops on a folder's page: files from outside are uploaded, and its own rows are moved.

import { get } from "../core/api.js";
import { around } from "../core/dom.js";
import { mayWrite } from "../core/drive.js";
import { inside, isFolder, routeTo } from "../core/names.js";
import { droppedFiles } from "../uploads/pick.js";
import { upload } from "../uploads/plan.js";
import { move } from "./ops.js";

const ROWS = "application/x-tidemark-entries";

export class Dragging {
  #folder;
  /** @type {Wire.Entry[]} */
  #dragged = [];
  /** @type {HTMLElement | null} */
  #over = null;

  /** @param {import("./folder.js").Folder} folder */
  constructor(folder) {
    this.#folder = folder;
  }

  /** @type {(row: HTMLElement, entry: Wire.Entry, group: () => Wire.Entry[]) => void} */
  decorate(row, entry, group) {
    if (isFolder(entry)) row.dataset.path = this.#folder.placeOf(entry.name).path;
    row.draggable = mayWrite(this.#folder.namespaceId) && !matchMedia("(pointer: coarse)").matches;
    row.ondragstart = (event) => {
      this.#dragged = group();
      event.dataTransfer?.setData(ROWS, "rows");
    };
  }

  /** @type {(page: HTMLElement, signal: AbortSignal) => void} */
  watch(page, signal) {
    /** @param {DragEvent} event */
    const hover = (event) => {
      const target = this.#target(event, page);
      this.#highlight(target);
      if (target) event.preventDefault();
    };
    page.addEventListener("dragenter", hover, { signal });
    page.addEventListener("dragover", hover, { signal });
    page.addEventListener("dragleave", () => this.#highlight(null), { signal });
    page.addEventListener("drop", (event) => this.#drop(event, this.#target(event, page)), { signal });
  }

  /**
   * A subfolder's row, a folder in the heading, or for files the page itself.
   * @type {(event: DragEvent, page: HTMLElement) => HTMLElement | null}
   */
  #target(event, page) {
    const [types, folder] = [event.dataTransfer?.types ?? [], around(event, "[data-path]")];
    if (!mayWrite(this.#folder.namespaceId)) return null;
    if (!types.includes(ROWS)) return types.includes("Files") ? (folder ?? page) : null;
    const isItself = this.#dragged.some((entry) => this.#folder.placeOf(entry.name).path === folder?.dataset.path);
    return isItself || this.#dragged.length === 0 ? null : folder;
  }

  /** @param {HTMLElement | null} target */
  #highlight(target) {
    this.#over?.classList.remove("drop-target");
    (this.#over = target)?.classList.add("drop-target");
  }

  /** @type {(event: DragEvent, target: HTMLElement | null) => Promise<void>} */
  async #drop(event, target) {
    this.#highlight(null);
    if (!target || !event.dataTransfer) return;
    event.preventDefault();
    const { path } = target.dataset;
    const place = { ...this.#folder.place, path: path ?? this.#folder.place.path };
    if (event.dataTransfer.types.includes(ROWS)) {
      return move(this.#dragged.splice(0), inside(await get(routeTo("entries", place), { limit: 1 })));
    }
    return upload(await droppedFiles(event.dataTransfer), place, path === undefined ? this.#folder : undefined);
  }
}
