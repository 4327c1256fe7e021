// What a link's visitor sees. They have no session, and the address names a path below the link.

import { base64, call, hasCode, isAbort, Problem, url } from "../core/api.js";
import { fill, h, save } from "../core/dom.js";
import { bytes, moment, plural } from "../core/format.js";
import { encodePath, isFolder, join } from "../core/names.js";
import { follow, go, href, reload, setTitle } from "../core/route.js";
import { button, crumbs, field, logo } from "../ui/controls.js";
import { form } from "../ui/dialog.js";
import { comparing, entryCells, merged, sortingHeadings } from "../ui/entries.js";
import { List } from "../ui/list.js";
import { preview } from "../ui/preview.js";
import { failure, notice, spinner } from "../ui/states.js";
import { among, openViewer } from "../ui/viewer.js";
import { showGate } from "./signin.js";

/** @type {(root: HTMLElement, secret: string) => void} */
export function showLink(root, secret) {
  /** Stands in for the password. @type {string | undefined} */
  let pass;
  /** The name of the link's own entry. @type {string | undefined} */
  let top;
  /** @type {(kind: string, path: string, query?: import("../core/api.js").Query) => string} */
  const route = (kind, path, query) => url(`/v1/public/${secret}/${join(kind, encodePath(path))}`, { ...query, pass });
  /** @type {(path: string, signal: AbortSignal, query: import("../core/api.js").Query) => Promise<Wire.PublicListing>} */
  const read = (path, signal, query) => call("GET", route("entries", path, query), { signal });
  /** @type {(entry: Wire.Named, path: string) => import("../ui/viewer.js").Shown} */
  const describe = ({ name, size, mtime }, path) => ({
    name,
    size,
    content: route("content", path),
    caption: `${bytes(size)} · ${moment(mtime ?? "")}`,
  });

  function askPassword() {
    /** @param {Record<string, string>} values */
    async function enter({ password }) {
      pass = undefined;
      const headers = { Authorization: `Basic ${base64(`:${password}`)}` };
      ({ pass, name: top } = await call("GET", route("entries", "", { limit: 1 }), { headers }).catch((error) => {
        throw hasCode(error, "password_required")
          ? new Problem("wrong", "that is not this link's password", 401)
          : error;
      }));
      reload();
    }
    const password = field("Password", "password", { type: "password" });
    showGate(
      root,
      "This link has a password",
      h("p", {}, "Whoever sent it to you can tell you."),
      form(password, "Open", enter),
    );
  }

  /** @type {(main: HTMLElement, path: string, signal: AbortSignal) => Promise<void>} */
  async function show(main, path, signal) {
    let page = await read(path, signal, { limit: 1000 });
    top ??= path ? (await read("", signal, { limit: 1 })).name : page.name;
    setTitle(page.name);
    const download = button(isFolder(page) ? "Download all" : "Download", () => save(route("content", path), ""), {
      icon: "download",
      look: "primary",
    });
    const head = h(
      "header",
      "page-head",
      crumbs(top, path, (to) => href("in", to)),
      download,
    );
    if (!isFolder(page)) {
      const file = describe(page, path);
      return void fill(main, head, h("div", "stage", preview(file, signal)), h("footer", "status", file.caption));
    }

    /** @type {Wire.Named[]} */
    let entries = [];
    /** @type {import("../ui/entries.js").Order} */
    const order = { by: "name", descending: false };
    /** @param {Wire.Named} entry */
    const open = (entry) => {
      if (isFolder(entry)) return go(href("in", join(path, entry.name)));
      const files = entries.filter((it) => it.kind === "file");
      if (entry.kind === "file")
        openViewer(entry, { describe: (it) => describe(it, join(path, it.name)), neighbour: among(files) });
    };
    /** @type {List<Wire.Named>} */
    const list = new List(
      {
        label: "Files",
        headings: sortingHeadings(order, () => list.show((entries = entries.toSorted(comparing(order))), "top")),
        key: (entry) => entry.name,
        cells: (entry) => entryCells(entry),
        open,
        actions: ([entry]) => [
          { label: "Download", icon: "download", run: () => save(route("content", join(path, entry.name)), "") },
        ],
      },
      signal,
    );
    const [empty, status] = [
      page.children.length === 0 && h("div", "cover", notice("folder", "This folder is empty", "")),
      h("footer", "status"),
    ];
    fill(main, head, h("div", "listing", list.element, empty), status);
    for (;;) {
      list.show((entries = merged(entries, page.children, order)));
      status.textContent = `${plural(entries.length, "item")} · ${bytes(page.size)}`;
      if (!page.nextPage) break;
      page = await read(path, signal, { page: page.nextPage, limit: 5000 });
    }
  }

  follow(async ({ path, signal }) => {
    const main = h("main", "page", spinner());
    fill(root, h("div", "visit", h("header", "top", logo(), h("span", "hint", "Shared with you")), main));
    try {
      await show(main, path, signal);
    } catch (error) {
      const dead = notice(
        "link",
        "This link does not lead anywhere",
        "It may have expired or been revoked, or what it showed has been deleted. Ask whoever sent it for a new one.",
      );
      if (hasCode(error, "password_required")) askPassword();
      else if (!isAbort(error)) fill(main, hasCode(error, "not_found") ? dead : failure(error, reload));
    }
  });
}
