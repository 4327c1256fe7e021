// Settles a conflicted copy. Whichever content loses stays in the history or the trash.

import { get, post, Problem, unless } from "../core/api.js";
import { h, words } from "../core/dom.js";
import { bytes, moment } from "../core/format.js";
import { fold, freeName, join, originalOf, routeTo } from "../core/names.js";
import { button } from "../ui/controls.js";
import { ask, choices } from "../ui/dialog.js";
import { among, openViewer } from "../ui/viewer.js";
import { describeFile } from "./actions.js";
import { checkPlan, commit, pathOf } from "./ops.js";

/** @type {(copy: Wire.Entry, folder: import("./folder.js").Folder) => Promise<unknown>} */
export async function resolveConflict(copy, folder) {
  const name = originalOf(copy.name) ?? copy.name;
  const siblings = new Map(folder.list().map((entry) => [fold(entry.name), entry]));
  /** @type {() => Promise<Wire.Entry | undefined>} */
  const look = () => get(routeTo("entries", folder.placeOf(name)), { limit: 1 }).catch(unless("not_found"));
  const found = folder.isWhole ? siblings.get(fold(name)) : await look();
  const original = found?.kind === "file" ? found : undefined;
  const { fileId, fileVersionId: baseVersionId } = copy;
  const [drop, spareName] = [() => commit([{ op: "delete", fileId, baseVersionId }]), freeName(name, siblings)];

  /** @type {Record<string, () => Promise<unknown>>} */
  const outcomes = {
    original: drop,
    both: () => commit([{ op: "move", fileId, toParentId: folder.id, to: spareName }]),
    // As a new version, so that the file keeps its id, its history and its links.
    async copy() {
      if ((await look())?.fileVersionId !== original?.fileVersionId)
        throw new Problem("conflict", "the file has changed again; close this, and review it anew", 409);
      const to = join(await pathOf(folder.id), name);
      checkPlan(
        await post(`/v1/namespaces/${folder.namespaceId}/copy`, {
          fileId,
          versionId: baseVersionId,
          to,
          onConflict: "replace",
        }),
      );
      return drop();
    },
  };
  const sides = original ? [original, copy] : [copy];
  /** @param {Wire.Entry} entry */
  const side = (entry) =>
    h(
      "div",
      "side",
      h("strong", {}, entry === copy ? "The copy" : "The file"),
      h("small", {}, "From ", words(entry.device ?? "")),
      h("small", {}, moment(entry.mtime ?? "")),
      h("small", {}, bytes(entry.size)),
      button("Preview", () => openViewer(entry, { describe: describeFile, neighbour: among(sides) }), { icon: "eye" }),
    );
  const options = original
    ? choices("keep", [
        ["both", "Keep both", `The copy is renamed to “${spareName}”.`],
        ["original", "Keep the file", "The copy goes to the trash."],
        ["copy", "Keep the copy", "It becomes the file's newest version."],
      ])
    : choices("keep", [
        ["both", "Keep the copy", `The file is gone, so this is renamed to “${spareName}”.`],
        ["original", "Delete the copy", "It goes to the trash."],
      ]);
  return ask(
    `Conflict in “${name}”`,
    [h("div", "sides", sides.map(side)), ...options],
    "Resolve",
    ({ keep }) => outcomes[keep](),
    { look: "wide" },
  );
}
