// A file's history.

import { get } from "../core/api.js";
import { fill, h, save, words } from "../core/dom.js";
import { mayWrite } from "../core/drive.js";
import { bytes, moment } from "../core/format.js";
import { contentUrl, namespaceOf } from "../core/names.js";
import { badge, button, iconButton } from "../ui/controls.js";
import { dialog } from "../ui/dialog.js";
import { toast } from "../ui/toast.js";
import { openViewer } from "../ui/viewer.js";
import { describeFile } from "./actions.js";
import { commit } from "./ops.js";

const PAGE = 100;

/** @param {Wire.Entry} file */
export async function showVersions({ fileId, name }) {
  const list = h("ul", "items");
  /** @type {Wire.Version[]} */
  let versions = [];

  /** @param {string} [page] */
  async function load(page) {
    const reply = await get(`/v1/files/${fileId}/versions`, { page, limit: PAGE });
    versions = [...(page ? versions : []), ...reply.versions];
    fill(
      list,
      versions.map(row),
      reply.nextPage &&
        h(
          "li",
          {},
          button("Show older versions", () => load(reply.nextPage)),
        ),
    );
  }

  /** @type {(version: Wire.Version, at: number) => HTMLElement} */
  function row({ fileVersionId, size, committedAt, device }, at) {
    const shown = { fileId, fileVersionId, name, size, mtime: committedAt };
    const restore = async () => {
      await commit([{ op: "restore", fileId, versionId: fileVersionId }]);
      toast(`“${name}” is as it was on ${moment(committedAt)}.`);
      await load();
    };
    return h(
      "li",
      {},
      h("div", "titles", h("strong", {}, moment(committedAt)), h("small", {}, `${bytes(size)} · `, words(device))),
      at === 0
        ? badge("Current", "good")
        : mayWrite(namespaceOf(fileId)) && button("Restore", restore, { icon: "restore", look: "compact" }),
      iconButton("Preview", "eye", () => openViewer(shown, { describe: describeFile })),
      iconButton("Download", "download", () => save(contentUrl(shown), name)),
    );
  }

  await load();
  dialog(
    `Versions of “${name}”`,
    [h("p", "hint", "Restoring a version makes a new one, so nothing is lost by it."), list],
    "wide",
  );
}
