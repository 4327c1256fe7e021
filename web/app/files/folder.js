// A folder's children, read a page at a time and then kept true from the feed.

import { get, pages, unless } from "../core/api.js";
import { locate, shareOf } from "../core/drive.js";
import { inside, isWithin, join, namespaceOf, routeTo } from "../core/names.js";

/** Subfolders whose sizes are read again after one batch of changes. */
const RESIZED = 8;

export class Folder {
  /** Their `path` may be of another namespace, so only their names are used. @type {Map<string, Wire.Entry>} */
  children = new Map();
  isWhole = false;
  /** Changes that came while it was being read. @type {Wire.Change[]} */
  #held = [];
  /** Those that are new or have changed since `takeFresh`. @type {Wire.Entry[]} */
  #fresh = [];
  #signal;
  #onChange;

  /**
   * @param {import("../core/names.js").Place} place
   * @param {AbortSignal} signal
   * @param {() => void} onChange
   */
  constructor(place, signal, onChange) {
    this.place = place;
    this.entry = /** @type {Wire.Entry} */ ({});
    this.#signal = signal;
    this.#onChange = onChange;
  }

  /** For a shared folder, this and the namespace are those of what its mount shows. */
  get id() {
    return inside(this.entry);
  }

  get namespaceId() {
    return namespaceOf(this.id);
  }

  /** @param {string} name */
  placeOf(name) {
    return { ...this.place, path: join(this.place.path, name) };
  }

  async load() {
    for await (const page of pages(routeTo("entries", this.place), this.#signal)) {
      const { children, nextPage, ...entry } = /** @type {Wire.Listing} */ (page);
      this.entry = entry;
      this.place = { ...this.place, path: entry.path };
      for (const child of children) this.#store(child);
      this.isWhole = !nextPage;
      this.#onChange();
    }
    // Some may be older than the pages. The feed then has the newer ones too.
    await this.apply(this.#held.splice(0));
  }

  /**
   * Where a change has put this folder, if it moved it or one above it. Null if it deleted one.
   * @param {Wire.Change} change
   */
  fate({ operation, entry, path, previousPath = path }) {
    if (operation !== "move" && operation !== "delete") return undefined;
    const [from, to] = [previousPath, path].map((it) => this.#shownAt(entry, it));
    if (from === undefined || !isWithin(this.place.path, from)) return undefined;
    return operation === "delete" ? null : { ...this.place, path: to + this.place.path.slice(from.length) };
  }

  /** @type {(entry: Wire.Entry, path: string) => string | undefined} */
  #shownAt(entry, path) {
    const namespaceId = namespaceOf(entry.fileId);
    const place = namespaceId === this.place.namespaceId ? { namespaceId, path } : locate(namespaceId, path);
    return place.namespaceId === this.place.namespaceId ? place.path : undefined;
  }

  /** @param {Wire.Change[]} changes */
  async apply(changes) {
    if (!this.isWhole) return changes.forEach((change) => this.#held.push(change));
    const [resized, depth] = [new Set(), this.place.path ? this.place.path.split("/").length : 0];
    let hasChanged = false;
    for (const { operation, entry, path, previousPath } of changes) {
      if (operation === "album") continue;
      if (operation !== "delete" && entry.parentId === this.id) {
        this.#store(entry);
        hasChanged = true;
      } else hasChanged = this.children.delete(entry.fileId) || hasChanged;
      for (const shown of [path, previousPath].map((it) => it && this.#shownAt(entry, it))) {
        const steps = shown && isWithin(shown, this.place.path) ? shown.split("/") : [];
        if (steps.length > depth + 1) resized.add(steps[depth]);
      }
    }
    if (hasChanged) this.#onChange();
    if (resized.size === 0) return;
    const folders = [...this.children.values()].filter((child) => resized.has(child.name));
    await Promise.all(folders.slice(0, RESIZED).map((child) => this.#resize(child)));
  }

  /** @param {Wire.Entry} child */
  async #resize(child) {
    const now = await get(`/v1/files/${inside(child)}`, { limit: 1 }, this.#signal).catch(unless("not_found", "moved"));
    const known = this.children.get(child.fileId);
    if (!now || !known) return;
    this.#store({ ...known, size: now.size });
    this.#onChange();
  }

  /** @param {Wire.Entry} child */
  #store(child) {
    // A mount's own size is 0.
    if (child.mountedNamespaceId) child.size ||= shareOf(child.mountedNamespaceId)?.size ?? 0;
    this.children.set(child.fileId, child);
    this.#fresh.push(child);
  }

  /** @param {Wire.Entry} entry */
  holds = (entry) => this.children.get(entry.fileId) === entry;

  takeFresh() {
    return this.#fresh.splice(0).filter(this.holds);
  }

  list() {
    return [...this.children.values()];
  }
}
