// The user's links, and other members' links into the folders that the user owns.

import { all, del } from "../core/api.js";
import { fill, h, words } from "../core/dom.js";
import { describePlace, drive, locate, revealHref, titleOf } from "../core/drive.js";
import { when } from "../core/format.js";
import { nameOf, namespaceOf, parentOf } from "../core/names.js";
import { setTitle } from "../core/route.js";
import { describeLink } from "../files/share.js";
import { button, card, copyText, pageHead } from "../ui/controls.js";
import { confirmThen } from "../ui/dialog.js";
import { emblem } from "../ui/entries.js";
import { notice } from "../ui/states.js";

/** @type {import("../core/route.js").Page} */
export async function linksPage(main, { signal }) {
  setTitle("Links");
  const body = h("div", "scroll cards");

  /** @param {Wire.Link} link */
  function row(link) {
    const { fileId, path = "", url, maker } = link;
    const place = fileId && locate(namespaceOf(fileId), path);
    const name = place ? nameOf(place.path) || titleOf(place.namespaceId) : "Deleted, or out of your reach";
    const where = place && words(`${describePlace({ ...place, path: parentOf(place.path) })} · `);
    const revoke = () =>
      confirmThen("Revoke this link?", "It stops working for everyone who has it, for good.", "Revoke", () =>
        del(`/v1/links/${link.linkId}`).then(load),
      );
    const title = place ? h("a", { class: "opener", href: revealHref(place) }, words(name)) : name;
    return h(
      "li",
      {},
      emblem({ kind: "symlink", name, size: 0 }),
      h("div", "titles", title, h("small", {}, where, when(link.createdAt), !url && [" · by ", words(maker)])),
      h(
        "div",
        "tools",
        describeLink(link),
        !!url && button("Copy", () => copyText(url), { icon: "copy", look: "compact" }),
        button("Revoke", revoke, { look: "quiet" }),
      ),
    );
  }

  async function load() {
    const owned = drive.shares
      .filter((share) => share.role === "owner")
      .map((share) => `/v1/namespaces/${share.namespaceId}/links`);
    /** @type {Wire.Link[][]} */
    const [own, ...into] = await Promise.all(["/v1/links", ...owned].map((route) => all(route, "links", signal)));
    const lists = {
      "Made by you": own.reverse(),
      "Made by members of your folders": into.flat().filter((link) => !link.url),
    };
    const cards = Object.entries(lists).flatMap(([title, links]) =>
      links.length ? [card(title, null, h("ul", "items", links.map(row)))] : [],
    );
    fill(
      body,
      cards.length
        ? cards
        : notice(
            "link",
            "No links yet",
            "A link lets anyone view a file or a folder, with no account. Choose Share in its menu to make one.",
          ),
    );
  }

  await load();
  fill(main, pageHead("Links"), body);
}
