// A page in a browser context of its own, which notes every complaint of the browser's.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { signIn } from "./chromium.js";
import { eventually, PATIENCE_MS } from "./server.js";

export const WIDE = { viewport: { width: 1280, height: 800 } };
export const PHONE = { viewport: { width: 375, height: 720 }, hasTouch: true, isMobile: true };

const SOURCE = new URL("../../app/", import.meta.url);

/** With TIDEMARK_WEB_FROM_DISK set, an edit needs no new binary. */
function serveFromDisk(route) {
  const path = new URL(route.request().url()).pathname.replace(/^.*?\/app\/\w+\//, "");
  if (path !== "styles.css") return route.fulfill({ path: new URL(path, SOURCE).pathname });
  const sheets = readdirSync(new URL("styles/", SOURCE)).map((name) => readFileSync(new URL(`styles/${name}`, SOURCE)));
  return route.fulfill({ contentType: "text/css", body: Buffer.concat(sheets) });
}

export class Tab {
  complaints = [];
  #expected = [];

  /** With no account, nobody is signed in. */
  static async open(browser, url, account, options = WIDE) {
    const context = await browser.newContext({
      baseURL: url,
      locale: "en-GB",
      timezoneId: "America/Los_Angeles",
      ...options,
    });
    context.setDefaultTimeout(PATIENCE_MS);
    if (process.env.TIDEMARK_WEB_FROM_DISK) await context.route("**/app/**", serveFromDisk);
    if (account) await signIn(context, url, account.token);
    const tab = Object.assign(new Tab(), { context, account, page: await context.newPage() });
    // A violation of the CSP is a console error too.
    context.on(
      "console",
      (message) => message.type() === "error" && tab.complaints.push(`${message.text()} ${message.location().url}`),
    );
    context.on("weberror", (event) => tab.complaints.push(event.error().stack));
    context.on(
      "request",
      (request) =>
        /^http/.test(request.url()) &&
        !request.url().startsWith(url) &&
        tab.complaints.push(`it asked for ${request.url()}`),
    );
    context.on("dialog", (dialog) => {
      if (dialog.type() !== "beforeunload") tab.complaints.push(`a script ran: ${dialog.message()}`);
      return dialog.accept();
    });
    return tab;
  }

  /** A browser logs each request that is refused. This names one that the test brings about. */
  expect(pattern) {
    this.#expected.push(pattern);
  }

  async close() {
    const complaints = this.complaints.filter((text) => !this.#expected.some((pattern) => pattern.test(text)));
    await this.context.close();
    assert.deepEqual(complaints, []);
  }

  go(address) {
    return this.page.goto(address.startsWith("http") ? address : `/#/${address}`);
  }

  get dialog() {
    return this.page.locator("dialog[open]").last();
  }

  button(name, within = this.page) {
    return within.getByRole("button", { name, exact: typeof name === "string" });
  }

  click(name, within) {
    return this.button(name, within).click();
  }

  choose(name) {
    return this.page.getByRole("menuitem", { name, exact: true }).click();
  }

  sees(text, within = this.page) {
    return within.getByText(text).filter({ visible: true }).first().waitFor();
  }

  row(name) {
    return this.page.getByRole("row").filter({ has: this.page.getByText(name, { exact: true }) });
  }

  open(name) {
    return this.row(name).locator(".opener").click();
  }

  /** Chooses from a row's menu. */
  async act(name, action) {
    await this.click("Actions", this.row(name));
    await this.choose(action);
  }

  /** Fills the open dialog's fields by their labels, and submits it. */
  async submit(verb, values = {}) {
    const dialog = this.page.locator("dialog[open]", { has: this.button(verb) }).last();
    for (const [label, value] of Object.entries(values)) await dialog.getByLabel(label, { exact: true }).fill(value);
    const element = await dialog.elementHandle();
    await this.click(verb, dialog);
    await element.waitForElementState("hidden");
  }

  async closeDialog() {
    const element = await this.dialog.elementHandle();
    await this.page.keyboard.press("Escape");
    await this.page.waitForFunction((it) => !it.isConnected, element);
  }

  lists(names) {
    return eventually(() => this.page.locator(".rows .opener").allTextContents(), names);
  }

  async pick(files, start) {
    const [chooser] = await Promise.all([this.page.waitForEvent("filechooser"), start()]);
    await chooser.setFiles(files);
  }

  upload(files, kind = "Files") {
    return this.pick(files, () => this.click("Upload").then(() => this.choose(kind)));
  }

  async download(start) {
    const [download] = await Promise.all([this.page.waitForEvent("download"), start()]);
    return { name: download.suggestedFilename(), bytes: await readFile(await download.path()) };
  }
}
