// What is around every page once someone is signed in, and which page an address leads to.

import { del, get, isAbort, sleep } from "../core/api.js";
import { fill, h, isTyping, words } from "../core/dom.js";
import { drive, driveEvents, locate, refreshDrive, revealHref } from "../core/drive.js";
import { bytes } from "../core/format.js";
import { endPollsWith, followChanges, inTurn, onChanges } from "../core/live.js";
import { namespaceOf } from "../core/names.js";
import { follow, go, href, reload } from "../core/route.js";
import { logo, meter, table } from "../ui/controls.js";
import { dialog } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { menuButton, openMenu } from "../ui/menu.js";
import { failure, spinner } from "../ui/states.js";
import { toast } from "../ui/toast.js";
import { loadAll, loadPage } from "./index.js";

const TYPING_MS = 250;
const USAGE_EVERY_MS = 2000;

/** What the first page does not need waits for this long. */
const LATER_MS = 500;

/** A phone's bar has the first four. @type {[page: string, label: string, icon: import("../ui/icons.js").Icon][]} */
const PLACES = [
  ["files", "Files", "folder"],
  ["photos", "Photos", "image"],
  ["albums", "Albums", "album"],
  ["shared", "Shared", "people"],
  ["links", "Links", "link"],
  ["trash", "Trash", "trash"],
  ["admin", "Admin", "server"],
];

const KEYS = [
  ["/", "Search"],
  ["↑ ↓ Home End", "Move through a list or the photos"],
  ["Letters", "Go to a name"],
  ["Enter", "Open"],
  ["Backspace", "Go up one folder"],
  ["Space", "Select"],
  ["Shift ↑ ↓", "Select a run"],
  ["Ctrl A", "Select all"],
  ["F2", "Rename"],
  ["Delete", "Move to the trash"],
  ["Shift F10", "Open the menu"],
  ["← →", "Previous and next, in the viewer"],
  ["Esc", "Close, or clear the selection"],
];

const showKeys = () =>
  dialog(
    "Keyboard shortcuts",
    table(
      ["Key", "Does"],
      KEYS.map(([key, does]) => [h("kbd", {}, key), does]),
    ),
  );

/** @type {(root: HTMLElement, me: Wire.Me) => void} */
export function showShell(root, me) {
  drive.me = me;
  const [main, search, { nav, links }] = [h("main", { tabindex: -1 }), searchBox(), navigation()];
  const trouble = h("div", { class: "banner", role: "alert", hidden: true });
  const skip = h(
    "button",
    { type: "button", class: "button skip", onclick: () => main.focus() },
    "Skip to the content",
  );
  const top = h("header", "top", logo(), h("search", {}, icon("search"), search), accountMenu());
  const shell = h("div", "shell", skip, top, nav, h("div", "content", trouble, main));
  fill(root, shell);
  const loadRest = () => import("../uploads/panel.js").then((it) => shell.append(it.uploadsPanel())).then(loadAll);
  setTimeout(
    () =>
      loadRest().catch(() =>
        toast("Part of the app could not be loaded.", { tone: "bad", action: ["Reload", () => location.reload()] }),
      ),
    LATER_MS,
  );

  addEventListener("signedout", () => location.reload(), { once: true });
  // The cookie is the browser's, and somebody else may have signed in in another tab.
  addEventListener("focus", async () => {
    const session = await get("/v1/session").catch(() => ({ me }));
    if (session.me?.accountId !== me.accountId) location.reload();
  });
  // A file that is dropped beside its target would take the page's place.
  for (const type of ["dragover", "drop"]) addEventListener(type, (event) => isTyping(event) || event.preventDefault());
  addEventListener("keydown", (event) => {
    if (isTyping(event) || document.querySelector("dialog[open]") || !["/", "?"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "/") search.focus();
    else showKeys();
  });

  /** @type {Promise<void> | undefined} */
  let started;
  const start = async () => {
    await refreshDrive().catch((error) => ((started = undefined), Promise.reject(error)));
    followChanges((problem) => {
      if (trouble.hidden === !problem) return;
      trouble.hidden = !problem;
      fill(
        trouble,
        icon("warning"),
        h("span", {}, `${problem?.message} What you see may be out of date. Trying again…`),
      );
    });
    onChanges(new AbortController().signal, announceConflicts);
  };
  follow(async (route) => {
    const loading = loadPage(route.page);
    if (!loading) return go(href("files"), "replace");
    for (const [name, link] of links) link.ariaCurrent = name === route.page ? "page" : null;
    const isSearching = route.page === "search" && document.activeElement === search;
    if (!isSearching) search.value = route.page === "search" ? (route.query.get("q") ?? "") : "";
    // Each visit has an element of its own, so a page that is late cannot draw over the next.
    const view = h("div", { class: "page", tabindex: -1 }, spinner());
    fill(main, view);
    if (!isSearching) view.focus();
    try {
      // A listing must be newer than the feed's cursors, or a change could fall between the two.
      // The timeline has a feed of its own, and need not wait.
      started ??= start();
      // An admin must get in where their own drive is not at home, and while that region is down.
      const ready = route.page === "admin" ? started.catch(() => {}) : started;
      const [page] = await Promise.all([loading, route.page !== "photos" && ready]);
      if (!route.signal.aborted) await Promise.all([ready, page(view, route)]);
    } catch (error) {
      if (!isAbort(error)) fill(view, failure(error, reload));
    }
  });
}

/** @param {Wire.Change[] | null} changes */
function announceConflicts(changes) {
  const change = changes?.findLast(({ conflict, operation }) => conflict && operation === "create");
  if (!change) return;
  const show = () => go(revealHref(locate(namespaceOf(change.entry.fileId), change.path)));
  toast(`Two devices changed one file. The second change is in “${change.entry.name}”.`, {
    tone: "warn",
    action: ["Show", show],
  });
}

function searchBox() {
  let timer = 0;
  const ask = () => {
    clearTimeout(timer);
    const isThere = location.hash.startsWith(href("search"));
    if (isThere || input.value) go(href("search", "", { q: input.value }), isThere ? "replace" : "push");
  };
  const input = h("input", {
    type: "search",
    placeholder: "Search your files",
    "aria-label": "Search",
    enterkeyhint: "search",
  });
  input.onfocus = () => input.select();
  input.oninput = () => (clearTimeout(timer), (timer = setTimeout(ask, TYPING_MS)));
  input.addEventListener("keydown", (event) => event.key === "Enter" && ask());
  addEventListener("hashchange", () => document.activeElement === input || clearTimeout(timer));
  return input;
}

function accountMenu() {
  const signOut = () => endPollsWith(() => del("/v1/session")).then(() => location.assign(location.pathname));
  /** @type {() => import("../ui/menu.js").Actions} */
  const actions = () => [
    { label: "Account and devices", icon: "person", run: () => go(href("account")) },
    { label: "Keyboard shortcuts", icon: "keyboard", run: showKeys },
    { label: "Sign out", icon: "leave", run: signOut },
  ];
  const { name } = drive.me;
  const element = menuButton(name, actions, { look: "quiet account" });
  element.ariaLabel = `Account: ${name}`;
  return fill(element, h("span", "avatar", [...name][0].toUpperCase()), words(name));
}

function navigation() {
  const places = PLACES.filter(([page]) => page !== "admin" || drive.me.role === "admin");
  const links = new Map(
    places.map(([page, label, name]) => [page, h("a", { href: href(page) }, icon(name), h("span", {}, label))]),
  );
  const rest = places.slice(4).map(([page, label, name]) => ({ label, icon: name, run: () => go(href(page)) }));
  /** @type {HTMLElement} */
  const more = h(
    "button",
    { type: "button", "aria-haspopup": "menu", onclick: () => openMenu(rest, more) },
    icon("menu"),
    "More",
  );

  const invitations = h("span", { class: "count", hidden: true });
  links.get("shared")?.append(invitations);
  driveEvents.addEventListener("shares", () => {
    const waiting = drive.shares.filter((share) => share.invited || share.offered).length;
    fill(invitations, `${waiting}`, h("span", "unseen", " waiting")).hidden = waiting === 0;
  });
  return { nav: h("nav", { class: "places", "aria-label": "Main" }, [...links.values()], more, usage()), links };
}

function usage() {
  const element = h("div", "usage");
  const load = inTurn(async () => {
    /** @type {Wire.Usage | undefined} */
    const reply = await get(`/v1/namespaces/${drive.me.homeNamespaceId}/usage`).catch(() => undefined);
    if (!reply) return;
    const { size, quota, available } = reply;
    const owned = drive.shares.filter((share) => share.role === "owner").reduce((sum, share) => sum + share.size, size);
    const used = quota !== null && available ? quota - available : owned;
    fill(
      element,
      quota !== null && meter("Storage used", used, quota),
      h("small", {}, `${bytes(used)}${quota === null ? "" : ` of ${bytes(quota)}`} used`),
    );
    await sleep(USAGE_EVERY_MS);
  });
  driveEvents.addEventListener("read", load);
  onChanges(new AbortController().signal, load);
  return element;
}
