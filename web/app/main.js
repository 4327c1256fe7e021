// The web app: a client of the REST API. `core/` talks to the server, `ui/` has the parts that
// pages share, and the other folders have the pages. Nothing here makes markup from a string.
//
// It loads only what the first page needs, and asks the server while that is on its way.

import { askAhead, get, isAbort, Problem } from "./core/api.js";
import { applyTheme } from "./core/settings.js";
import { loadPage } from "./pages/index.js";

const root = /** @type {HTMLElement} */ (document.getElementById("app"));

// So a handler may simply let a refusal go up.
addEventListener("unhandledrejection", async (event) => {
  if (event.reason instanceof Problem || isAbort(event.reason)) event.preventDefault();
  if (event.reason instanceof Problem) (await import("./ui/toast.js")).toast(event.reason.message, { tone: "bad" });
});

async function start() {
  const secret = /\/s\/(\w+)$/.exec(location.pathname)?.[1];
  if (secret) return (await import("./pages/visit.js")).showLink(root, secret);
  const name = /\w+/.exec(location.hash)?.[0] ?? "files";
  /** @type {Promise<{me: Wire.Me | null}>} */
  const session = get("/v1/session").then((it) => (it.me && name === "photos" && askAhead("/v1/photos/clusters"), it));
  const [{ me }, { showShell }] = await Promise.all([session, import("./pages/shell.js"), loadPage(name)]);
  showShell(root, me ?? (await (await import("./pages/signin.js")).signIn(root)));
}

applyTheme();
start().catch(async (error) =>
  root.replaceChildren((await import("./ui/states.js")).failure(error, () => location.reload())),
);
