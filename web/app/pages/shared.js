// Shared folders and invitations, and the namespaces that have no place in the drive.

import { del, post } from "../core/api.js";
import { fill, h, words } from "../core/dom.js";
import { drive, driveEvents, folderHref, isHome, locate, refreshDrive, shareOf, titleOf } from "../core/drive.js";
import { bytes } from "../core/format.js";
import { rootOf } from "../core/names.js";
import { setTitle } from "../core/route.js";
import { describeRole, share } from "../files/share.js";
import { badge, button, card, pageHead } from "../ui/controls.js";
import { confirmThen } from "../ui/dialog.js";
import { emblem } from "../ui/entries.js";
import { menuButton } from "../ui/menu.js";
import { notice } from "../ui/states.js";

/** @type {(share: Wire.Share, rest?: string) => string} */
const route = ({ namespaceId }, rest = "") => `/v1/shares/${namespaceId}${rest}`;

/** @param {Wire.Share} it */
const mount = (it) => post(route(it, "/mount"), {}).then(refreshDrive);

/** @param {Wire.Share} it */
const leave = (it) => del(route(it)).then(refreshDrive);

/** @type {(title: import("../core/dom.js").Child, facts: import("../core/dom.js").Child, ...rest: import("../core/dom.js").Child[]) => HTMLElement} */
const row = (title, facts, ...rest) =>
  h(
    "li",
    {},
    emblem({ kind: "mount", name: "", size: 0 }),
    h("div", "titles", h("div", "line", title), h("small", {}, facts)),
    h("div", "tools", ...rest),
  );

/** @param {Wire.Share} it */
function invitation(it) {
  const facts = ["From ", words(it.owner), ` · ${describeRole(it.role)} · ${bytes(it.size)}`];
  return row(
    h("strong", {}, words(it.name)),
    facts,
    button("Decline", () => leave(it)),
    button("Accept", () => mount(it), { look: "primary" }),
  );
}

/** @param {string} namespaceId */
function folder(namespaceId) {
  const [it, name] = [shareOf(namespaceId), titleOf(namespaceId)];
  const link = h("a", { class: "opener", href: folderHref(locate(namespaceId, "")) }, words(name));
  const members = button("Members", () => share({ fileId: rootOf(namespaceId), name, kind: "folder", size: 0 }), {
    icon: "people",
    look: "compact",
  });
  if (!it) return row(link, "Yours · not shared yet", members);
  const isOwner = it.role === "owner";
  const take = () =>
    confirmThen(`Take over “${name}”?`, `Its ${bytes(it.size)} will count against your quota.`, "Take it over", () =>
      post(route(it, "/ownership")).then(refreshDrive),
    );
  /** @type {import("../ui/menu.js").Actions} */
  const actions = [
    !it.path && { label: "Add to my files", icon: "plus", run: () => mount(it) },
    !isOwner && {
      label: "Leave",
      icon: "leave",
      danger: true,
      run: () =>
        confirmThen(`Leave “${name}”?`, "You will need a new invitation to come back.", "Leave", () => leave(it)),
    },
  ];
  const marks = [it.ownerDeleted && badge("Its owner is deleted", "bad"), !it.path && badge("Not in your files")];
  const facts = [
    isOwner ? "Yours" : words(it.owner),
    `${isOwner ? "" : ` · ${describeRole(it.role)}`} · ${bytes(it.size)}`,
  ];
  const canTake = it.offered || (it.ownerDeleted && it.role === "editor");
  return row(
    [link, ...marks],
    facts,
    canTake && button("Take it over", take),
    members,
    actions.some(Boolean) && menuButton(`More for ${name}`, () => actions),
  );
}

/** @type {import("../core/route.js").Page} */
export async function sharedPage(main, { signal }) {
  setTitle("Shared");
  const body = h("div", "scroll cards");
  function show() {
    const invitations = drive.shares.filter((it) => it.invited).map(invitation);
    const folders = [...drive.namespaces.keys()].filter((id) => !isHome(id)).map(folder);
    const nothing = notice(
      "people",
      "Nothing is shared yet",
      "To work on a folder with others, choose Share in its menu. Invitations to you will show here too.",
    );
    const cards = [
      invitations.length > 0 && card("Invitations", null, h("ul", "items", invitations)),
      folders.length > 0 && card("Folders", null, h("ul", "items", folders)),
    ];
    fill(body, cards.some(Boolean) ? cards : nothing);
  }
  await refreshDrive();
  driveEvents.addEventListener("shares", show, { signal });
  show();
  fill(main, pageHead("Shared"), body);
}
