// The system's Chromium, or the one that CHROMIUM names.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

export function launch() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const paths = ["chromium", "chromium-browser"].flatMap((name) => folders.map((folder) => join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? paths.find(existsSync);
  if (!executablePath) throw new Error("Chromium is missing: run `scripts/setup test`, or set CHROMIUM");
  const args = ["--disable-gpu", "--disable-quic", "--disable-sync", "--disable-background-networking"];
  return chromium.launch({ executablePath, args });
}

/** Gives a browser's context a session, as the sign-in page would. */
export async function signIn(context, url, token) {
  const options = { headers: { "Tidemark-Web": "1" }, data: { token, device: "Browser" } };
  const reply = await context.request.post(`${url}/v1/session`, options);
  if (!reply.ok()) throw new Error(await reply.text());
}
