// Signing in, and a new server's first password.

import { post, Problem } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { current, href, setTitle } from "../core/route.js";
import { button, field, logo, newPassword } from "../ui/controls.js";
import { form } from "../ui/dialog.js";

/** Names the session among the account's devices, and in its conflicted copies. */
function deviceName() {
  const first = (/** @type {Record<string, RegExp>} */ marks) =>
    Object.keys(marks).find((it) => marks[it].test(navigator.userAgent));
  const browser = first({ Edge: /Edg/, Firefox: /Firefox|FxiOS/, Chrome: /Chrome|CriOS/, Safari: /Safari/ });
  const system = first({
    iPhone: /iPhone/,
    iPad: /iPad/,
    Android: /Android/,
    Mac: /Macintosh/,
    Windows: /Windows/,
    Linux: /Linux|CrOS/,
  });
  return [browser ?? "A browser", system].filter(Boolean).join(" on ");
}

export const passwordTwice = (label = "Password") => [
  newPassword(label),
  field("The same again", "again", { type: "password", autocomplete: "new-password" }),
];

/** @param {Record<string, string>} values of those two fields */
export function confirmed({ password, again }) {
  if (password !== again) throw new Problem("mismatch", "the two passwords differ", 400);
  return password;
}

/**
 * A page of one form, for someone who is not let in yet.
 * @type {(root: HTMLElement, title: string, ...body: import("../core/dom.js").Child[]) => void}
 */
export function showGate(root, title, ...body) {
  setTitle(title);
  fill(root, h("main", "gate", h("div", "sheet", logo(), h("h1", {}, title), ...body)));
  /** @type {HTMLElement | null} */ (root.querySelector("input:not([readonly])"))?.focus();
}

/** @type {(root: HTMLElement) => Promise<Wire.Me>} */
export function signIn(root) {
  return new Promise((resolve) => {
    const shown = new AbortController();
    /** @param {Record<string, string>} proof */
    async function begin(proof) {
      const { me } = await post("/v1/session", { ...proof, device: deviceName() });
      shown.abort();
      resolve(me);
    }
    const user = (props = {}) =>
      field("Account", "name", { autocomplete: "username", autocapitalize: "none", ...props });

    function byPassword() {
      const fields = [user(), field("Password", "password", { type: "password", autocomplete: "current-password" })];
      const hint = h(
        "p",
        "hint",
        "A new server prints a link that sets its first password. If you have lost yours, ask an admin.",
      );
      showGate(
        root,
        "Sign in",
        form(fields, "Sign in", begin),
        button("Use a token instead", byToken, { look: "quiet" }),
        hint,
      );
    }

    function byToken() {
      const token = field(
        "Token",
        "token",
        { type: "password" },
        "One with no bounds, such as admin.token in the server's data folder.",
      );
      showGate(
        root,
        "Sign in",
        form(token, "Sign in", begin),
        button("Use a password instead", byPassword, { look: "quiet" }),
      );
    }

    function show() {
      const { page, path: setupCode } = current();
      if (page !== "setup") return byPassword();
      // Out of the address bar and the history.
      history.replaceState(null, "", href("files"));
      const fields = [user({ value: "admin", readonly: true }), ...passwordTwice()];
      const setUp = form(fields, "Set the password", (values) => begin({ setupCode, password: confirmed(values) }));
      const intro = h("p", {}, "Your server is running. Choose a password for its first account.");
      showGate(root, "Welcome to Tidemark", intro, setUp, button("I already have one", byPassword, { look: "quiet" }));
    }
    addEventListener("hashchange", show, { signal: shown.signal });
    show();
  });
}
