// What has been deleted and can still come back. The address names a deleted folder by its id.

import { pages, url } from "../core/api.js";
import { fill, h, save } from "../core/dom.js";
import { describePlace, drive, isHome, locate, mayWrite, titleOf } from "../core/drive.js";
import { count, when } from "../core/format.js";
import { inTurn, onChanges } from "../core/live.js";
import { contentUrl, parentOf } from "../core/names.js";
import { go, href, setTitle } from "../core/route.js";
import { describeFile } from "../files/actions.js";
import { restore } from "../files/ops.js";
import { actionButton, crumbs, select, selectionBar, showSelection } from "../ui/controls.js";
import { entryCells, plainHeadings } from "../ui/entries.js";
import { List } from "../ui/list.js";
import { notice } from "../ui/states.js";
import { openViewer } from "../ui/viewer.js";

/** @type {import("../core/route.js").Page} */
export async function trashPage(main, { path: folderName, query, signal }) {
  setTitle("Trash");
  const [namespaceId, folderId] = [query.get("ns") ?? drive.me.homeNamespaceId, query.get("folder")];
  const ns = isHome(namespaceId) ? null : namespaceId;
  const [bar, cover] = [
    selectionBar(),
    h(
      "div",
      "cover",
      notice("trash", "The trash is empty", "What you delete waits here, and can be restored until it expires."),
    ),
  ];

  /** @type {(entries: Wire.Trashed[]) => import("../ui/menu.js").Actions} */
  const actions = (entries) => [
    mayWrite(namespaceId) && { label: "Restore", icon: "restore", run: () => restore(entries) },
    entries.length === 1 &&
      entries[0].kind === "file" && {
        label: "Download",
        icon: "download",
        run: () => save(contentUrl(entries[0]), entries[0].name),
      },
  ];
  /** @param {Wire.Trashed} entry */
  function cells(entry) {
    const place = describePlace(locate(namespaceId, parentOf(entry.path)));
    return entryCells(entry, {
      time: entry.deletedAt,
      note: `From ${place} · by ${entry.deletedBy} · kept until ${when(entry.expiresAt)}`,
    });
  }
  /** @param {Wire.Trashed} entry */
  function open(entry) {
    if (entry.kind === "folder") go(href("trash", entry.name, { ns, folder: entry.fileId }));
    else if (entry.kind === "file") openViewer(entry, { describe: describeFile });
  }
  function onSelect() {
    const entries = list.selection;
    const tools = actions(entries).map((action) => action && actionButton(action, ""));
    showSelection(bar, entries.length ? `${count(entries.length)} selected` : "", () => list.select([]), tools);
  }
  /** @type {List<Wire.Trashed>} */
  const list = new List(
    {
      label: "Trash",
      headings: plainHeadings("Deleted"),
      key: (entry) => entry.fileId,
      cells,
      open,
      actions,
      onSelect,
    },
    signal,
  );

  /** @type {[string, string][]} */
  const options = [...drive.namespaces.keys()].map((id) => [id, titleOf(id)]);
  const which = select(
    options,
    { "aria-label": "Whose trash", onchange: () => go(href("trash", "", { ns: which.value })) },
    namespaceId,
  );
  const head = h(
    "header",
    "page-head",
    crumbs("Trash", folderName, () => href("trash", "", { ns })),
    options.length > 1 && which,
  );

  const load = inTurn(async () => {
    /** @type {Wire.Trashed[]} */
    let entries = [];
    for await (const page of pages(url(`/v1/namespaces/${namespaceId}/trash`, { folderId }), signal)) {
      entries = entries.concat(page.entries);
      if (!head.isConnected) fill(main, h("div", "heads", head, bar), h("div", "listing", list.element, cover));
      // While it is read again, the rows that are shown stay.
      if (!page.nextPage || entries.length >= list.items.length) list.show(entries);
      cover.hidden = entries.length > 0;
    }
  });
  onChanges(signal, (changes) => {
    const matter = changes?.filter(({ operation }) => operation === "delete" || operation === "restore");
    if (matter?.some(({ entry }) => entry.fileId === folderId)) return go(href("trash", "", { ns }), "replace");
    return matter?.length !== 0 && load();
  });
  await load();
}
