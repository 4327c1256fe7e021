// The admin's pages, as tabs.

import { get } from "../core/api.js";
import { fill, h, words } from "../core/dom.js";
import { drive } from "../core/drive.js";
import { count, moment } from "../core/format.js";
import { href, setTitle } from "../core/route.js";
import { badge, button, card, pageHead, select, table } from "../ui/controls.js";
import { notice } from "../ui/states.js";
import { showAccounts } from "./accounts.js";
import { showHealth } from "./health.js";

const AUDIT_PAGE = 100;
const AUDIT_KINDS = {
  "": "Everything",
  signIn: "Sign-ins",
  refused: "Refusals",
  account: "Own accounts",
  sharing: "Sharing",
  admin: "Admins' changes",
  adminRead: "Admins' reads",
};

/** @typedef {(body: HTMLElement, signal: AbortSignal) => Promise<void>} Tab */

/** @type {[path: string, label: string, show: Tab][]} */
const TABS = [
  ["", "Accounts", showAccounts],
  ["health", "Health", showHealth],
  ["audit", "Audit log", showAudit],
];

/** @type {import("../core/route.js").Page} */
export async function adminPage(main, { path, signal }) {
  setTitle("Admin");
  if (drive.me.role !== "admin")
    return void fill(main, notice("lock", "This page is for admins", "Your account is not one."));
  const chosen = TABS.find((tab) => tab[0] === path) ?? TABS[0];
  const links = TABS.map((tab) =>
    h("a", { class: "button chip", href: href("admin", tab[0]), "aria-current": tab === chosen && "page" }, tab[1]),
  );
  const body = h("div", "scroll cards");
  fill(main, pageHead("Admin"), h("nav", { class: "tabs", "aria-label": "Admin" }, links), body);
  return chosen[2](body, signal);
}

/** @type {Tab} */
async function showAudit(body, signal) {
  /** @type {Wire.AuditEvent[]} */
  let events = [];
  /** @type {HTMLSelectElement} */
  const kind = select(Object.entries(AUDIT_KINDS), {
    "aria-label": "Kind of event",
    onchange: () => load().then(() => kind.focus()),
  });
  /** @param {Wire.AuditEvent} event */
  const row = (event) => [
    h("time", { datetime: event.time }, moment(event.time)),
    words(event.account ?? "Unknown"),
    h(
      "div",
      "titles",
      h("code", {}, event.action, event.count > 1 && ` × ${count(event.count)}`),
      h("small", {}, words(event.detail)),
    ),
    event.address,
    (event.kind === "refused" || (event.status ?? 0) >= 400) && badge("Refused", "bad"),
  ];
  /** @param {string} [page] */
  async function load(page) {
    const reply = await get("/v1/admin/audit", { kind: kind.value || null, page, limit: AUDIT_PAGE }, signal);
    events = [...(page ? events : []), ...reply.events];
    const older = reply.nextPage && button("Show older", () => load(reply.nextPage));
    fill(body, card("Newest first", kind, table(["When", "Who", "Did", "From", "Outcome"], events.map(row)), older));
  }
  await load();
}
