import assert from "node:assert/strict";
import { png, webm, zipNames } from "./harness/samples.js";
import { eventually, until } from "./harness/server.js";
import { suite } from "./harness/suite.js";
import { PHONE } from "./harness/tab.js";

const walk = suite();

walk("files are browsed, renamed, moved, copied, downloaded, deleted and restored", async ({ user }) => {
  const tab = await user();
  const { account, page } = tab;
  for (const name of ["10.txt", "2.txt", "b.txt"]) await account.put(name, `this is ${name}`);
  await tab.go("files");
  await tab.click("New folder");
  await tab.submit("Create", { Name: "Work" });
  await tab.lists(["Work", "2.txt", "10.txt", "b.txt"]);
  await tab.click("Size");
  await tab.lists(["Work", "10.txt", "b.txt", "2.txt"]);
  await tab.click("Name");

  await tab.act("b.txt", "Rename");
  tab.expect(/409.*commit/);
  await tab.dialog.getByLabel("Name", { exact: true }).fill("2.TXT");
  await tab.click("Rename", tab.dialog);
  await tab.sees(/2\.txt/i, tab.dialog.getByRole("alert"));
  await tab.submit("Rename", { Name: "a.txt" });
  const one = await tab.download(() => tab.act("a.txt", "Download"));
  assert.deepEqual([one.name, `${one.bytes}`], ["a.txt", "this is b.txt"]);

  await tab.row("2.txt").locator(".pick").click();
  await tab
    .row("10.txt")
    .locator(".time")
    .click({ modifiers: ["Shift"] });
  await tab.sees("2 selected");
  assert.deepEqual(zipNames((await tab.download(() => tab.click("Download"))).bytes), [
    "home/",
    "home/10.txt",
    "home/2.txt",
  ]);
  await tab.click("Move");
  await tab.click("Work", tab.dialog);
  await tab.submit("Move here");
  await tab.lists(["Work", "a.txt"]);
  await tab.sees("27 B", tab.row("Work"));
  await tab.act("a.txt", "Copy");
  await tab.submit("Copy here");
  await tab.row("a (2).txt").dragTo(tab.row("Work"));
  await eventually(() => account.names("Work"), ["10.txt", "2.txt", "a (2).txt"]);

  await tab.act("a.txt", "Delete");
  await tab.click("Undo", page.locator(".toast", { hasText: "to the trash" }));
  await tab.sees("Restored “a.txt”");
  await tab.act("Work", "Delete");
  await tab.lists(["a.txt"]);
  await page.getByRole("link", { name: "Trash" }).click();
  await tab.open("Work");
  await tab.act("2.txt", "Restore");
  await eventually(() => account.text("Work/2.txt"), "this is 2.txt");
});

walk("other devices' changes appear by themselves, and an open folder follows its move", async ({ user }) => {
  const tab = await user();
  const { account } = tab;
  await account.put("top/in/a");
  await tab.go("files/top/in");
  await tab.lists(["a"]);
  await account.put("top/in/b");
  await account.commit({ op: "move", path: "top/in/a", to: "top/in/c" });
  await tab.lists(["b", "c"]);
  await account.commit({ op: "move", path: "top", to: "peak" });
  await tab.page.waitForURL("**/files/peak/in");
  await account.commit({ op: "delete", path: "peak/in/b" });
  await tab.lists(["c"]);

  tab.expect(/ERR_(INTERNET_DISCONNECTED|NETWORK_CHANGED)|404.*entries/);
  await tab.context.setOffline(true);
  await account.put("peak/in/d");
  await tab.sees("The server cannot be reached");
  await account.put("peak/in/e");
  await tab.context.setOffline(false);
  await tab.lists(["c", "d", "e"]);
  await tab.page.getByText("The server cannot be reached").waitFor({ state: "hidden" });
  await account.commit({ op: "delete", path: "peak" });
  await tab.sees("This folder is not here");

  await tab.page.route("**/entries?*", (route) =>
    route.fulfill({ status: 307, headers: { location: "http://west.test/" } }),
  );
  await tab.go("files");
  await tab.sees("This is in another region");
});

walk("images, video, PDF and text have previews", async ({ user }) => {
  const tab = await user();
  const { account, page } = tab;
  const contents = {
    "1.png": png(300, 200),
    "2.webm": await webm(page),
    "3.pdf": await page.pdf(),
    "4.txt": "naïve",
    "5.bin": "\0",
  };
  for (const [name, content] of Object.entries(contents)) await account.put(name, content);
  await tab.go("files");
  await tab.open("1.png");
  await page.waitForFunction(() => document.querySelector(".preview img")?.naturalWidth === 300);
  await page.keyboard.press("ArrowRight");
  await page.waitForFunction(() => document.querySelector(".preview video")?.videoWidth === 64);
  await tab.click("Next");
  await until("the browser's PDF viewer", () =>
    page.frames().some((frame) => frame.url().startsWith("chrome-extension:")),
  );
  await tab.click("Next");
  await tab.sees("naïve");
  await tab.click("Next");
  await tab.sees("No preview");
  await page.goBack();
  await page.locator("dialog").waitFor({ state: "detached" });
  await tab.lists(Object.keys(contents));
});

walk("versions, rewinds and conflicts lose nothing", async ({ user }) => {
  const tab = await user();
  const { account } = tab;
  const first = await account.put("doc/plan.txt", "first");
  await account.put("doc/plan.txt", "second");
  await tab.go("files/doc");
  await tab.act("plan.txt", "Versions");
  await tab.click("Restore", tab.dialog);
  await eventually(() => tab.dialog.getByRole("listitem").count(), 3);
  assert.equal(await account.text("doc/plan.txt"), "first");
  await tab.closeDialog();

  const copy = await account.put("doc/plan.txt", "late", { baseVersionId: first.fileVersionId, device: "phone" });
  await tab.sees("Two devices changed one file");
  await tab.sees("Conflict", tab.row(copy.path.slice(4)));
  await tab.click("Review");
  await tab.dialog.getByLabel("Keep the copy").check();
  await tab.submit("Resolve");
  await tab.lists(["plan.txt"]);
  const settled = await account.entry("doc/plan.txt");
  assert.deepEqual([settled.fileId, await account.text("doc/plan.txt")], [first.fileId, "late"]);

  // The field counts whole seconds, in the browser's zone.
  const then = Math.ceil(Date.now() / 1000) * 1000;
  await until("the next second", () => Date.now() > then);
  await account.put("doc/plan.txt", "ruined");
  await account.put("doc/junk");
  await tab.go("files");
  await tab.click("More for this folder");
  await tab.choose("Rewind this folder");
  const local = new Date(then).toLocaleString("sv", { timeZone: "America/Los_Angeles" }).replace(" ", "T");
  await tab.dialog.getByLabel("Go back to").fill(local.replace(/:00$/, ""));
  await tab.sees("2 changes", tab.dialog);
  assert.equal(await account.text("doc/plan.txt"), "ruined");
  await tab.submit("Rewind");
  assert.deepEqual([await account.names("doc"), await account.text("doc/plan.txt")], [["plan.txt"], "late"]);
  await tab.click("Undo");
  await eventually(() => account.text("doc/plan.txt"), "ruined");
});

walk("the keyboard alone browses, selects, renames, deletes and searches", async ({ user }) => {
  const tab = await user();
  const { account, page } = tab;
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  for (const name of ["apple", "berry", "cherry"]) await account.put(`fruit/${name}`, `🍒 a ripe ${name} in June`);
  await tab.go("files");
  await tab.lists(["fruit"]);
  await press("ArrowDown", "Enter");
  await tab.lists(["apple", "berry", "cherry"]);
  await press("b", "F2");
  await page.keyboard.type("damson\n");
  await page.locator("dialog").waitFor({ state: "detached" });
  await tab.lists(["apple", "cherry", "damson"]);
  await press("Home", "Shift+ArrowDown");
  assert.equal(await page.getByRole("row", { selected: true }).count(), 2);
  await press("Escape", "Home", "Space", "Delete");
  await tab.lists(["cherry", "damson"]);
  await press("End", "Shift+F10", "ArrowUp", "Enter");
  await tab.lists(["cherry"]);
  await press("Backspace");
  await page.getByRole("row", { selected: true, name: /fruit/ }).waitFor();

  await until("the index", async () => (await account.call("GET", "/v1/search?q=ripe")).hits.length === 1);
  await press("/");
  await page.keyboard.type("ripe\n");
  await eventually(() => page.locator(".snippet mark").allTextContents(), ["ripe"]);
  assert.equal(await page.locator(".snippet").textContent(), "🍒 a ripe cherry in June");
  await tab.button("cherry").press("Enter");
  await tab.sees("a ripe cherry", tab.dialog);
  await tab.click("Show in its folder");
  await page.getByRole("row", { selected: true, name: /cherry/ }).waitFor();
});

walk("on a phone every page fits, and each control has a name", async ({ server, open }) => {
  const tab = await open(server.admin, PHONE);
  const { account, page } = tab;
  const long = "A name that is a good deal longer than any phone is wide";
  await account.put(`${long}/${long}/${long}.png`, png(40, 30));
  await account.link(long);
  await account.photos(1);
  const check = async (where) => {
    const beyond = await page.evaluate(() =>
      [...document.querySelectorAll("button, input, select, h1, .card")]
        .filter((it) => it.getBoundingClientRect().right > 376 && !it.closest(".tabs"))
        .map((it) => it.outerHTML),
    );
    assert.deepEqual(beyond, [], where);
    const nameless =
      /- (button|link|textbox|searchbox|combobox|checkbox|radio|slider|img|grid|listbox|dialog)(:|$| \[)/m;
    assert.doesNotMatch(await page.locator("body").ariaSnapshot(), nameless);
  };
  const pages = {
    photos: ".tile",
    albums: ".state h2",
    shared: ".state h2",
    links: ".card",
    trash: ".state h2",
    account: "table",
  };
  for (const [address, part] of Object.entries({
    ...pages,
    "admin/health": ".stats",
    admin: ".gauge",
    files: ".rows .row",
  })) {
    await tab.go(address);
    await page.locator(part).first().waitFor();
    await check(address);
  }
  await tab.row(long).tap();
  await page.getByRole("heading", { name: long }).waitFor();
  await tab.row(long).locator(".pick").tap();
  await check("a selection");
  await tab.button("Share").tap();
  await tab.button("Create a link").waitFor();
  await check("a dialog");
  await tab.button("Close").tap();
  await tab.button("More").tap();
  await tab.choose("Trash");
  await tab.sees("The trash is empty");
});
