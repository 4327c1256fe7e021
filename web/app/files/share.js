// Who else can reach an entry: a shared folder's members, and whoever has a link.

import { all, del, get, post, put } from "../core/api.js";
import { fill, h, words } from "../core/dom.js";
import { drive, isHome, refreshDrive, titleOf } from "../core/drive.js";
import { when } from "../core/format.js";
import { inside, isFolder, namespaceOf, rootOf } from "../core/names.js";
import { badge, button, copyable, expiry, field, iconButton, labelled, select } from "../ui/controls.js";
import { dialog, form } from "../ui/dialog.js";
import { runJob } from "./ops.js";

/** @type {[Wire.MemberRole, string][]} */
const ROLES = [
  ["editor", "Can edit"],
  ["viewer", "Can view"],
];

/** @param {Wire.MemberRole} role */
export const describeRole = (role) => new Map(ROLES).get(role) ?? "Owner";

/** @param {Wire.Link} link */
export function describeLink({ state, hasPassword, expiresAt }) {
  return [
    state !== "active" && badge(state === "expired" ? "Expired" : "Dormant", "warn"),
    hasPassword && badge("Password"),
    state !== "expired" && badge(expiresAt ? `Until ${when(expiresAt)}` : "No expiry"),
  ];
}

/** @param {Pick<Wire.Entry, "fileId" | "name" | "kind" | "size" | "mountedNamespaceId">} entry */
export async function share(entry) {
  // It gets another id if it becomes a shared folder meanwhile.
  const target = { name: entry.name, id: inside(/** @type {Wire.Entry} */ (entry)) };
  const [people, links] = [
    h("section", { class: "stack", "aria-label": "People" }),
    h("section", { class: "stack", "aria-label": "Links" }),
  ];
  await Promise.all([isFolder(entry) && showMembers(people, target), showLinks(links, target)]);
  dialog(`Share “${entry.name}”`, [isFolder(entry) && people, links], "wide");
}

/** @typedef {{name: string, id: string}} Target */

/** @type {(section: HTMLElement, target: Target) => Promise<void>} */
async function showMembers(section, target) {
  const isPrivate = () => isHome(namespaceOf(target.id));
  const route = (name = "") =>
    `/v1/namespaces/${namespaceOf(target.id)}/members${name && `/${encodeURIComponent(name)}`}`;
  /** @type {Wire.Member[]} */
  const members = isPrivate() ? [] : (await get(route())).members;
  const isOwner = isPrivate() || members[0].name === drive.me.name;
  const refresh = async () => {
    await Promise.all([showMembers(section, target), refreshDrive()]);
    section.querySelector("input")?.focus();
  };

  /** @param {Record<string, string>} values */
  async function invite({ name, role }) {
    if (isPrivate())
      target.id = rootOf(
        (await runJob(`Sharing “${target.name}”`, { kind: "share", fileId: target.id })).toNamespaceId,
      );
    await put(route(name.trim()), { role });
    await refresh();
  }

  /** @param {Wire.Member} member */
  function row({ name, role, invited, offered }) {
    const who = h(
      "div",
      "titles",
      h("div", "line", words(name), name === drive.me.name && h("small", {}, "(you)"), invited && badge("Invited")),
    );
    if (!isOwner || role === "owner") return h("li", {}, who, h("span", "hint", describeRole(role)));
    /** @type {[string, string][]} */
    const options = invited ? ROLES : [...ROLES, ["owner", offered ? "Ownership offered" : "Offer ownership"]];
    const onchange = () => put(route(name), { role: choice.value }).finally(refresh);
    const choice = select(options, { "aria-label": `Role of ${name}`, onchange }, offered ? "owner" : role);
    return h(
      "li",
      {},
      who,
      choice,
      iconButton(`Remove ${name}`, "close", () => del(route(name)).finally(refresh)),
    );
  }

  const isInner = !isPrivate() && target.id !== rootOf(namespaceOf(target.id));
  const hint = isInner
    ? `It is part of “${titleOf(namespaceOf(target.id))}”, whose members have all of that folder.`
    : "Members find it in their own files once they accept, and can read its files' earlier versions too. " +
      "Check the name, since any can be invited. A folder stays a shared one, with a history of its own.";
  const fields = [field("Account name", "name", { maxlength: 64 }), labelled("Role", select(ROLES, { name: "role" }))];
  fill(
    section,
    h("h3", {}, "People"),
    h("p", "hint", hint),
    isOwner && !isInner && form(fields, "Invite", invite, { look: "inline" }),
    h("ul", "items", members.map(row)),
  );
}

/** @type {(section: HTMLElement, target: Target) => Promise<void>} */
async function showLinks(section, target) {
  /** @type {Wire.Link[]} */
  const links = await all("/v1/links", "links");
  /** @param {Record<string, string>} values */
  async function create({ password, expiresIn }) {
    await post(`/v1/files/${target.id}/links`, { password: password || null, expiresIn: Number(expiresIn) || null });
    await showLinks(section, target);
    /** @type {HTMLElement | null} */ (section.querySelector("li:last-child input"))?.focus();
  }
  /** @param {Wire.Link} link */
  function row(link) {
    const revoke = button("Revoke", () => del(`/v1/links/${link.linkId}`).then(() => showLinks(section, target)), {
      look: "quiet",
    });
    return h(
      "li",
      "stack",
      copyable("The link", link.url ?? ""),
      h("div", "spread", h("div", "tools", describeLink(link)), revoke),
    );
  }
  const password = field("Password (optional)", "password", {
    type: "password",
    required: false,
    minlength: 8,
    autocomplete: "new-password",
  });
  fill(
    section,
    h("h3", {}, "Links"),
    h("p", "hint", "Anyone who has a link can view and download, with no account."),
    form([password, expiry()], "Create a link", create, { look: "inline" }),
    h("ul", "items", links.filter((link) => link.fileId === target.id).map(row)),
  );
}
