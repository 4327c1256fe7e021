// The web app: a client of the REST API. `core/` talks to the server, `ui/` has the parts that
// pages share, and the other folders have the pages. Nothing here makes markup from a string.

import { get, isAbort, Problem } from "./core/api.js";
import { applyTheme } from "./core/settings.js";
import { showShell } from "./pages/shell.js";
import { signIn } from "./pages/signin.js";
import { showLink } from "./pages/visit.js";
import { failure } from "./ui/states.js";
import { toast } from "./ui/toast.js";

const root = /** @type {HTMLElement} */ (document.getElementById("app"));

// So a handler may simply let a refusal go up.
addEventListener("unhandledrejection", (event) => {
  if (event.reason instanceof Problem) toast(event.reason.message, { tone: "bad" });
  if (event.reason instanceof Problem || isAbort(event.reason)) event.preventDefault();
});

async function start() {
  const secret = /\/s\/(\w+)$/.exec(location.pathname)?.[1];
  if (secret) return showLink(root, secret);
  /** @type {{me: Wire.Me | null}} */
  const { me } = await get("/v1/session");
  showShell(root, me ?? (await signIn(root)));
}

applyTheme();
start().catch((error) => root.replaceChildren(failure(error, () => location.reload())));
