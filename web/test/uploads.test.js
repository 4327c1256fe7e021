import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { mkdir, utimes, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { eventually } from "./harness/server.js";
import { suite } from "./harness/suite.js";

const walk = suite();
const MIB = 1 << 20;
const MTIME = new Date("2020-02-03T04:05:06Z");

async function write(server, path, content) {
  const file = join(server.folder, path);
  await mkdir(dirname(file), { recursive: true });
  await writeFile(file, content);
  await utimes(file, MTIME, MTIME);
  return file;
}

/** As from a file manager. */
async function drop(tab, files) {
  const [session, box] = [await tab.context.newCDPSession(tab.page), await tab.page.locator(".status").boundingBox()];
  for (const type of ["dragEnter", "dragOver", "drop"]) {
    await session.send("Input.dispatchDragEvent", {
      type,
      x: box.x + 50,
      y: box.y + 5,
      data: { items: [], files, dragOperationsMask: 1 },
    });
  }
}

walk("a dropped folder goes up whole, and a second try sends only what differs", async ({ server, user }) => {
  const tab = await user();
  const { account } = tab;
  const [tree, odd] = [join(server.folder, "tree"), "50% #1 + café?.txt"];
  await write(server, `tree/deep/${odd}`, "odd");
  await write(server, "tree/empty file", "");
  await write(server, "tree/note", "first");
  await mkdir(join(tree, "hollow"));
  await tab.go("files");
  await tab.sees("Nothing here yet");
  await drop(tab, [tree]);
  await tab.sees("Uploaded 3 files");
  await eventually(() => account.names("tree"), ["deep", "empty file", "hollow", "note"]);
  assert.equal(await account.text(`tree/deep/${odd}`), "odd");
  assert.deepEqual(new Date((await account.entry("tree/note")).mtime), MTIME);
  await tab.lists(["tree"]);

  await write(server, "tree/note", "the second");
  await tab.upload(tree, "A folder");
  await tab.sees("“note” is already here");
  await tab.submit("Upload");
  await tab.sees("Left out 2 files");
  await eventually(() => account.text("tree/note"), "the second");

  await tab.open("tree");
  await tab.row("note").waitFor();
  await tab.upload(await write(server, "note", "third"));
  await tab.dialog.getByLabel("Keep both").check();
  await tab.submit("Upload");
  await tab.lists(["deep", "hollow", "empty file", "note", "note (2)"]);
  assert.equal(await account.text("tree/note"), "the second");
});

walk("a large file resumes after a lost connection, and after a reload", async ({ server, user }) => {
  const tab = await user();
  const content = randomBytes(33 * MIB);
  const [file, offsets] = [await write(server, "film.bin", content), []];
  tab.expect(/ERR_CONNECTION_RESET/);
  await tab.page.route("**/v1/tus/*", (route) => {
    if (route.request().method() !== "PATCH") return route.fallback();
    const tries = offsets.push(route.request().headers()["upload-offset"] / MIB);
    // The second piece is cut off once, and the third hangs until the reload.
    if (tries === 2) return route.abort("connectionreset");
    if (tries !== 4) return route.fallback();
  });
  await tab.go("files");
  await tab.upload(file);
  await tab.sees("32 MiB of 33 MiB");
  await eventually(() => offsets, [0, 16, 16, 32]);
  await tab.page.reload();
  await tab.sees("Stopped at 32 MiB of 33 MiB");
  assert.deepEqual(await tab.account.names(), []);
  await tab.pick(file, () => tab.click("Choose it to resume"));
  await tab.sees("Uploaded 1 file");
  assert.deepEqual(offsets, [0, 16, 16, 32, 32]);
  assert(content.equals(await tab.account.read("film.bin")));
  assert.deepEqual(new Date((await tab.account.entry("film.bin")).mtime), MTIME);
  assert.deepEqual(await tab.page.evaluate(() => Object.keys(localStorage)), []);
});

walk("an upload that is refused says why, and can be tried again", async ({ server, user }) => {
  const tab = await user();
  const setQuota = (quota) => server.admin.call("PUT", `/v1/admin/users/${tab.account.name}/quota`, { quota });
  await setQuota(10);
  tab.expect(/507/);
  await tab.go("files");
  await tab.sees("0 B of 10 B used");
  await tab.upload([await write(server, "fits", "abc"), await write(server, "large", "x".repeat(100))]);
  await tab.sees("1 upload failed");
  await tab.sees(/the quota has .* left/);
  await setQuota(null);
  await tab.click("Try large again");
  await tab.lists(["fits", "large"]);
});

walk("uploads are paused, resumed and cancelled", async ({ server, user }) => {
  const tab = await user();
  const tries = [];
  await tab.page.route("**/content/*", (route) => {
    const name = new URL(route.request().url()).pathname.split("/").pop();
    // Each first try hangs.
    if (tries.includes(name)) return route.fallback();
    tries.push(name);
  });
  await tab.go("files");
  await tab.upload([await write(server, "kept", "a"), await write(server, "dropped", "b")]);
  await eventually(() => tries.length, 2);
  await tab.click("Pause");
  await tab.sees("Paused, 2 to go");
  await tab.click("Cancel dropped");
  await tab.click("Resume");
  await tab.sees("Uploaded 1 file");
  assert.deepEqual(await tab.account.names(), ["kept"]);
});

walk("two files of one name both arrive", async ({ server, user }) => {
  const tab = await user();
  let resolve;
  const gate = new Promise((open) => (resolve = open));
  await tab.page.route("**/content/*", (route) => gate.then(() => route.fallback()));
  await tab.go("files");
  await tab.upload([await write(server, "one/a.txt", "first"), await write(server, "one/A.txt", "its twin")]);
  await tab.sees("Numbered 1 file");
  await tab.upload(await write(server, "two/a.txt", "of another camera"));
  await tab.sees("a (3).txt");
  resolve();
  await tab.sees("Uploaded 3 files");
  const contents = await Promise.all((await tab.account.names()).map((name) => tab.account.text(name)));
  assert.deepEqual(contents.sort(), ["first", "its twin", "of another camera"]);
  assert.doesNotMatch(`${await tab.account.names()}`, /conflict/);
});
