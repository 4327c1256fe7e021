// Accounts, their quotas and their tokens.

import { call, del, get, post, put } from "../core/api.js";
import { fill, h, words } from "../core/dom.js";
import { bytes, when } from "../core/format.js";
import { showToken, tokenTable } from "../pages/account.js";
import { badge, button, card, checkbox, field, meter, newPassword, table } from "../ui/controls.js";
import { ask, confirmThen, dialog } from "../ui/dialog.js";
import { menuButton } from "../ui/menu.js";

/** Each account's quota is one more request. */
const PAGE = 50;
const GIB = 2 ** 30;

/** @typedef {Wire.Account & Wire.Quota} Row */

/** @type {(name: string, rest?: string) => string} */
const route = (name, rest = "") => `/v1/admin/users/${encodeURIComponent(name)}${rest}`;

/** @param {number | null} [quota] */
const quotaField = (quota) =>
  field(
    "Quota in GiB",
    "quota",
    { type: "number", required: false, min: 0, max: 2 ** 23, step: "any", value: quota == null ? "" : quota / GIB },
    "Leave it empty for no limit.",
  );

/** @type {(name: string, gib: string) => Promise<unknown>} */
const setQuota = (name, gib) =>
  put(route(name, "/quota"), { quota: gib === "" ? null : Math.round(Number(gib) * GIB) });

async function addAccount() {
  const fields = [
    field("Name", "name", { maxlength: 64, autocapitalize: "none" }),
    newPassword("Password"),
    checkbox("An admin", "isAdmin"),
  ];
  return ask("New account", fields, "Create", async ({ name, password, isAdmin }) => {
    const { tokenId } = await post("/v1/admin/users", { name, password, role: isAdmin ? "admin" : "user" });
    // Nobody is shown the token that came with it.
    return del(`/v1/admin/tokens/${tokenId}`);
  });
}

/** @param {string} name */
async function showTokens(name) {
  const body = h("div", "stack");
  async function load() {
    const { tokens } = await get(route(name, "/tokens"));
    const add = async () => {
      const made = await ask("New token", field("Device", "device", { maxlength: 64 }), "Create", (values) =>
        post(route(name, "/tokens"), values),
      );
      if (made) await load().then(() => showToken(name, made.token));
    };
    const list = tokens.length
      ? tokenTable(tokens, (id) => del(`/v1/admin/tokens/${id}`).then(load))
      : h("p", "hint", "It has none.");
    fill(body, list, h("div", "tools", button("New token", add, { icon: "plus" })));
  }
  await load();
  dialog(`Tokens of “${name}”`, body, "wide");
}

/** @type {(account: Row) => import("../ui/menu.js").Actions} */
function actionsFor({ name, role, disabled, purgeAt, quota }) {
  if (purgeAt) return [{ label: "Undo the deletion", icon: "restore", run: () => post(route(name, "/undelete")) }];
  const reset = () =>
    ask(
      `A new password for “${name}”`,
      [newPassword("Password"), checkbox("Also revoke all its tokens", "revoke")],
      "Save",
      ({ password, revoke }) => put(route(name, "/password"), { password, revokeTokens: !!revoke }),
    );
  /** @type {(verb: string, text: string, method: string, rest: string, body?: object) => () => Promise<unknown>} */
  const asking = (verb, text, method, rest, body) => () =>
    confirmThen(`${verb}: “${name}”?`, text, verb, () => call(method, route(name, rest), { body }));
  return [
    {
      label: "Set the quota",
      icon: "server",
      run: () => ask(`Quota of “${name}”`, quotaField(quota), "Save", (values) => setQuota(name, values.quota)),
    },
    { label: "Set a password", icon: "lock", run: reset },
    { label: "Tokens", icon: "keyboard", run: () => showTokens(name) },
    role === "admin"
      ? {
          label: "Make a user",
          icon: "person",
          run: asking("Make a user", "It keeps its files, and can no longer manage the server.", "PUT", "/role", {
            role: "user",
          }),
        }
      : {
          label: "Make an admin",
          icon: "person",
          run: asking(
            "Make an admin",
            "An admin manages every account, and can give themselves a way into any.",
            "PUT",
            "/role",
            { role: "admin" },
          ),
        },
    disabled
      ? { label: "Enable", icon: "play", run: () => post(route(name, "/enable")) }
      : {
          label: "Disable",
          icon: "pause",
          run: asking(
            "Disable",
            "Its password, tokens and links stop working until you enable it.",
            "POST",
            "/disable",
          ),
        },
    {
      label: "Delete",
      icon: "trash",
      danger: true,
      run: asking(
        "Delete",
        "It stops working now. Once the retention has passed, its files are destroyed.",
        "DELETE",
        "",
      ),
    },
  ];
}

/** @type {import("./page.js").Tab} */
export async function showAccounts(body, signal) {
  /** The pages that led here, and last the one that is shown. @type {(string | undefined)[]} */
  const trail = [undefined];

  /** @param {Row} account */
  function row(account) {
    const { name, role, disabled, purgeAt, quota, used } = account;
    const state = purgeAt
      ? badge(`Deleted, until ${when(purgeAt)}`, "bad")
      : disabled
        ? badge("Disabled", "warn")
        : badge("Active", "good");
    const storage = h(
      "div",
      "gauge",
      `${bytes(used)}${quota === null ? ", no limit" : ` of ${bytes(quota)}`}`,
      quota !== null && meter(`Storage of ${name}`, used, quota),
    );
    const actions = () => actionsFor(account).map((it) => it && { ...it, run: async () => (await it.run(), load()) });
    return [
      h("strong", {}, words(name)),
      role === "admin" ? "Admin" : "User",
      state,
      storage,
      when(account.createdAt),
      menuButton(`Manage ${name}`, actions),
    ];
  }

  async function load() {
    /** @type {{accounts: Wire.Account[], nextPage?: string}} */
    const { accounts, nextPage } = await get("/v1/admin/users", { page: trail.at(-1), limit: PAGE }, signal);
    const rows = await Promise.all(
      accounts.map(async (it) => row({ ...it, ...(await get(route(it.name, "/quota"), {}, signal)) })),
    );
    const add = button("New account", () => addAccount().then(load), { icon: "plus", look: "primary" });
    const paging = [
      trail.length > 1 && button("Previous", () => (trail.pop(), load())),
      !!nextPage && button("Next", () => (trail.push(nextPage), load())),
    ];
    fill(
      body,
      card("Accounts", add, table(["Name", "Role", "State", "Storage", "Made", ""], rows), h("div", "tools", paging)),
    );
  }
  await load();
}
