// The user's password, tokens and devices.

import { all, del, get, post, put, SERVER } from "../core/api.js";
import { fill, h, words } from "../core/dom.js";
import { drive, titleOf } from "../core/drive.js";
import { plural, when } from "../core/format.js";
import { setTitle } from "../core/route.js";
import { applyTheme, recall, remember } from "../core/settings.js";
import {
  badge,
  button,
  card,
  checkbox,
  copyable,
  expiry,
  field,
  labelled,
  pageHead,
  select,
  table,
} from "../ui/controls.js";
import { ask, confirmThen, dialog } from "../ui/dialog.js";
import { toast } from "../ui/toast.js";
import { confirmed, passwordTwice } from "./signin.js";

/** @type {(account: string, token: string) => void} */
export function showToken(account, token) {
  dialog(
    "The new token",
    [
      h("p", {}, "Copy it now. It is not shown again."),
      copyable("Token", token),
      h("h3", {}, "To sync a folder"),
      h("pre", "command", `tidemark login ${SERVER}\ntidemark sync ~/Tidemark`),
      h("h3", {}, "Over WebDAV"),
      h("p", "hint", `Connect to ${SERVER}/dav/ as `, words(account), ", with the token as the password."),
    ],
    "wide",
  );
}

/** @param {() => Promise<unknown>} after */
function changePassword(after) {
  const { me } = drive;
  const fields = [
    h("input", { hidden: true, readonly: true, autocomplete: "username", value: me.name }),
    me.hasPassword &&
      field("Current password", "currentPassword", { type: "password", autocomplete: "current-password" }),
    ...passwordTwice("New password"),
    checkbox("Also revoke all my other tokens", "revokeTokens"),
  ];
  return ask(me.hasPassword ? "Change the password" : "Set a password", fields, "Save", async (values) => {
    await put("/v1/me/password", {
      currentPassword: values.currentPassword,
      password: confirmed(values),
      revokeTokens: !!values.revokeTokens,
    });
    me.hasPassword = true;
    toast("The password is changed.");
    await after();
  });
}

async function addToken() {
  /** @type {[string, string][]} */
  const scopes = [...drive.namespaces.keys()].map((id) => [id, `Only ${titleOf(id)}`]);
  const fields = [
    field(
      "Device",
      "device",
      { maxlength: 64, placeholder: "Laptop" },
      "It names the token, and the changes that are made with it.",
    ),
    labelled("Reaches", select([["", "Everything"], ...scopes], { name: "namespaceId" })),
    expiry(),
    checkbox("Read-only", "readOnly"),
  ];
  const made = await ask("New token", fields, "Create", ({ device, namespaceId, expiresIn, readOnly }) =>
    post("/v1/me/tokens", {
      device,
      namespaceId: namespaceId || null,
      expiresIn: Number(expiresIn) || null,
      readOnly: !!readOnly,
    }),
  );
  if (made) showToken(drive.me.name, made.token);
}

/** @type {(tokens: Wire.Token[], revoke: (tokenId: string) => Promise<unknown>) => HTMLElement} */
export function tokenTable(tokens, revoke) {
  /** @param {Wire.Token} token */
  const row = ({ tokenId, device, createdAt, readOnly, namespaceId, expiresAt }) => {
    const bounds = [
      readOnly && "Read-only",
      namespaceId && `Only ${titleOf(namespaceId)}`,
      expiresAt && `Until ${when(expiresAt)}`,
    ].filter(Boolean);
    const run = () =>
      confirmThen(`Revoke “${device}”?`, "Whatever uses this token stops working within seconds.", "Revoke", () =>
        revoke(tokenId),
      );
    const end = tokenId === drive.me.tokenId ? badge("This browser", "good") : button("Revoke", run, { look: "quiet" });
    return [h("strong", {}, words(device)), bounds.join(" · ") || "Full", when(createdAt), end];
  };
  return table(["Device", "Access", "Made", ""], tokens.toReversed().map(row));
}

function themeChoice() {
  const onchange = () => (remember("theme", choice.value), applyTheme());
  const choice = select(
    [
      ["system", "As the system"],
      ["light", "Light"],
      ["dark", "Dark"],
    ],
    { "aria-label": "Theme", onchange },
    recall("theme"),
  );
  return choice;
}

/** @type {import("../core/route.js").Page} */
export async function accountPage(main, { signal }) {
  setTitle("Account");
  const [{ me }, body] = [drive, h("div", "scroll cards")];
  const devicesRoute = `/v1/namespaces/${me.homeNamespaceId}/devices`;

  /** @param {Wire.Device} device */
  const deviceRow = ({ deviceId, device, behind, reportedAt }) => [
    h("strong", {}, words(device)),
    behind ? badge(`${plural(behind, "change")} behind`, "warn") : badge("Up to date", "good"),
    when(reportedAt),
    button("Forget", () => del(`${devicesRoute}/${encodeURIComponent(deviceId)}`).then(load), { look: "quiet" }),
  ];
  /** @type {(title: string, text: import("../core/dom.js").Child, control: HTMLElement) => HTMLElement} */
  const setting = (title, text, control) =>
    h("li", {}, h("div", "titles", h("strong", {}, title), h("small", {}, text)), control);

  async function load() {
    const [{ tokens }, devices] = await Promise.all([
      get("/v1/me/tokens", {}, signal),
      all(devicesRoute, "devices", signal),
    ]);
    const password = setting(
      "Password",
      ["Signed in as ", words(me.name)],
      button(me.hasPassword ? "Change the password" : "Set a password", () => changePassword(load)),
    );
    const add = button("New token", () => addToken().then(load), { icon: "plus", look: "primary" });
    const none = h(
      "p",
      "hint",
      "No device syncs yet. Make a token for one, and it shows here with how far it has come.",
    );
    fill(
      body,
      card("Settings", null, h("ul", "items", password, setting("Theme", "For this browser", themeChoice()))),
      card(
        "Tokens",
        add,
        h("p", "hint", "Each browser, sync client and WebDAV app has its own."),
        tokenTable(tokens, (id) => del(`/v1/me/tokens/${id}`).then(load)),
      ),
      card(
        "Devices that sync",
        null,
        devices.length ? table(["Device", "State", "Last heard", ""], devices.map(deviceRow)) : none,
      ),
    );
  }

  await load();
  fill(main, pageHead("Account and devices"), body);
}
