// Search results. The box is the shell's.

import { get } from "../core/api.js";
import { fill, h, words } from "../core/dom.js";
import { describePlace, folderHref, locate, revealHref, titleOf } from "../core/drive.js";
import { bytes, count, when } from "../core/format.js";
import { isFolder, nameOf, originalOf, parentOf } from "../core/names.js";
import { go, href, setTitle } from "../core/route.js";
import { describeFile } from "../files/actions.js";
import { badge, button, pageHead } from "../ui/controls.js";
import { emblem } from "../ui/entries.js";
import { notice } from "../ui/states.js";
import { among, openViewer } from "../ui/viewer.js";

const PAGE = 30;
const TYPES = {
  document: "Documents",
  pdf: "PDFs",
  spreadsheet: "Spreadsheets",
  image: "Images",
  video: "Videos",
  code: "Code",
};
const TIPS = 'Try "an exact phrase", a prefix*, -without, type:pdf, in:folder, after:2024 or size:>10MB.';

/** @typedef {Wire.Hit & {name: string, place: import("../core/names.js").Place}} Found */

/** @param {Wire.Hit} hit its highlights count code points */
function snippet({ snippet: text, highlights }) {
  const points = [...text];
  const parts = highlights.flatMap(({ start, end }, at) => [
    points.slice(highlights[at - 1]?.end ?? 0, start).join(""),
    h("mark", {}, points.slice(start, end).join("")),
  ]);
  return h("p", { class: "snippet", dir: "auto" }, parts, points.slice(highlights.at(-1)?.end ?? 0).join(""));
}

/** @param {string} q */
function filters(q) {
  const bare = q.replace(/(^|\s)type:\S+/g, "").trim();
  const chips = Object.entries(TYPES).map(([type, label]) => {
    const isOn = q.split(/\s/).includes(`type:${type}`);
    return h(
      "a",
      {
        class: "button chip",
        "aria-current": isOn && "true",
        href: href("search", "", { q: isOn ? bare : `${bare} type:${type}`.trim() }),
      },
      label,
    );
  });
  return h("nav", { class: "tabs", "aria-label": "Kinds of file" }, chips);
}

/** @type {import("../core/route.js").Page} */
export async function searchPage(main, { query, signal }) {
  const q = query.get("q")?.trim() ?? "";
  setTitle("Search");
  const [list, foot, total] = [h("ol", "hits"), h("div", "tools"), h("span", { class: "hint", role: "status" })];
  /** @type {Found[]} */
  const found = [];

  /** @param {Found} hit */
  function open(hit) {
    if (isFolder(hit)) return go(folderHref(hit.place));
    /** @type {(it: Found) => import("../ui/viewer.js").Shown} */
    const describe = (it) => ({
      ...describeFile(it),
      actions: [{ label: "Show in its folder", icon: "folder", run: () => go(revealHref(it.place), "replace") }],
    });
    openViewer(hit, { describe, neighbour: among(found.filter((it) => it.kind === "file")) });
  }

  /** @param {Found} hit */
  function row(hit) {
    const where = h(
      "a",
      { href: revealHref(hit.place) },
      words(describePlace({ ...hit.place, path: parentOf(hit.place.path) })),
    );
    const title = h("button", { type: "button", class: "opener", onclick: () => open(hit) }, words(hit.name));
    const facts = [bytes(hit.size), hit.mtime && when(hit.mtime)].filter(Boolean).join(" · ");
    const line = h("div", "line", title, !!originalOf(hit.name) && badge("Conflict", "warn"));
    return h(
      "li",
      {},
      emblem(hit),
      h("div", "titles", line, h("small", {}, where, ` · ${facts}`), !!hit.snippet && snippet(hit)),
    );
  }

  /** @param {string} [page] */
  async function load(page) {
    /** @type {{hits: Wire.Hit[], nextPage?: string}} */
    const { hits, nextPage } = await get("/v1/search", { q, page, limit: PAGE }, signal);
    const fresh = hits.map((hit) => ({
      ...hit,
      name: nameOf(hit.path) || titleOf(hit.namespaceId),
      place: locate(hit.namespaceId, hit.path),
    }));
    found.push(...fresh);
    list.append(...fresh.map(row));
    total.textContent = `${count(found.length)}${nextPage ? " or more" : ""} found`;
    fill(foot, !!nextPage && button("Show more", () => load(nextPage)));
  }

  if (q) await load();
  const nothing = notice("search", q ? "Nothing found" : "Search names and content", TIPS);
  fill(main, pageHead("Search", total), filters(q), h("div", "scroll", found.length ? [list, foot] : nothing));
}
