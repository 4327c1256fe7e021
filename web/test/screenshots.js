// Takes a picture of each page, wide and narrow, light and dark, of content that it makes up.
//
//   node test/screenshots.js FOLDER [wide-light narrow-dark ...]

import { join } from "node:path";
import { launch } from "./harness/chromium.js";
import { startServer, until } from "./harness/server.js";
import { PHONE, Tab, WIDE } from "./harness/tab.js";

/** In the page: hills under a sky, as a JPEG. */
function landscape(seed) {
  const random = () => (seed = (seed * 16_807) % 2_147_483_647) / 2_147_483_647;
  for (let round = 0; round < 4; round++) random();
  const [width, height] = [
    [480, 320],
    [480, 360],
    [300, 400],
    [560, 315],
  ][Math.floor(random() * 4)];
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const [pen, hue] = [canvas.getContext("2d"), [205, 215, 190, 25, 340, 160][Math.floor(random() * 6)]];
  pen.fillStyle = `hsl(${hue} 60% 84%)`;
  pen.fillRect(0, 0, width, height);
  pen.fillStyle = "#fffbea";
  pen.arc(random() * width, (0.15 + random() * 0.25) * height, 16 + random() * 22, 0, 7);
  pen.fill();
  for (let ridge = 0; ridge < 4; ridge++) {
    const [phase, length] = [random() * 9, 50 + random() * 70];
    pen.beginPath();
    for (let x = 0; x <= width; x += 4)
      pen.lineTo(
        x,
        height * (0.45 + ridge * 0.14) + 22 * Math.sin(x / length + phase) + 7 * Math.sin((3 * x) / length),
      );
    pen.lineTo(width + 4, height);
    pen.lineTo(0, height);
    pen.fillStyle = `hsl(${hue - ridge * 8} 36% ${68 - ridge * 14}%)`;
    pen.fill();
  }
  return canvas.toDataURL("image/jpeg").split(",")[1];
}

async function furnish(server, page) {
  const { admin } = server;
  const days = { 20240817: 11, 20240606: 12, 20231001: 10, 20230412: 10, 20210709: 14, 20190302: 10 };
  let photos = 0;
  for (const [day, count] of Object.entries(days)) {
    for (let at = 10; at < 10 + count; at++) {
      await admin.put(
        `Camera/IMG_${day}_1200${at}.jpg`,
        Buffer.from(await page.evaluate(landscape, Math.imul((++photos) ** 3, 0x2545f491) >>> 1), "base64"),
      );
    }
  }
  const plan = "The budget for the garden: seeds in March, a new fence in May.\nThe shed waits until next year.\n";
  const files = {
    "Budget.csv": 48e3,
    "Garden plan.md": 0,
    "Lease.pdf": 1.3e6,
    "Site backup.zip": 9e6,
    "Old draft.txt": 900,
  };
  for (const [at, [name, size]] of Object.entries({
    ...files,
    "Documents/Notes.txt": 0,
    "Recipes/Bread.md": 3e3,
    "Workshop/Parts.csv": 7e4,
  }).entries()) {
    await admin.put(name, size ? Buffer.alloc(size) : plan, { mtime: `2024-0${at + 1}-1${at}T20:00:00Z` });
  }
  await admin.put("Cover.jpg", Buffer.from(await page.evaluate(landscape, 5), "base64"), {
    mtime: "2024-06-06T20:00:00Z",
  });
  await admin.put("Documents/Notes.txt", "The budget, once more.", { device: "laptop" });
  await admin.put("Garden plan.md", `${plan}Ask about the hedge.\n`, { onConflict: "replace", device: "laptop" });
  await admin.commit({ op: "delete", path: "Old draft.txt" });

  const guest = await server.addAccount("guest");
  await admin.call("PUT", "/v1/admin/users/admin/quota", { quota: 2 ** 26 });
  const job = await admin.call("POST", `${admin.home}/jobs`, { kind: "share", path: "Workshop" });
  await until("the share", async () => (await admin.call("GET", `/v1/jobs/${job.jobId}`)).state === "done");
  await admin.call("PUT", `/v1/namespaces/${job.toNamespaceId}/members/guest`, { role: "editor" });
  const { namespaceId } = await guest.call("POST", "/v1/namespaces", { name: "Holiday" });
  await guest.call("PUT", `/v1/namespaces/${namespaceId}/members/admin`, { role: "viewer" });
  await admin.photos(photos + 1);
  const all = (await admin.call("GET", "/v1/photos")).photos.map((photo) => photo.fileId);
  for (const [at, name] of ["Coast", "Hills", "To print"].entries()) {
    const { albumId } = await admin.call("POST", `${admin.home}/albums`, { name });
    await admin.call("POST", `/v1/albums/${albumId}/photos`, { add: all.slice(at * 9, at * 20 + 9) });
  }
  await until("the index", async () => (await admin.call("GET", "/v1/search?q=hedge")).hits.length);
  await admin.link("Workshop/Parts.csv", { password: "long enough", expiresIn: 86_400 });
  return { folder: await admin.link("Documents"), file: await admin.link("Cover.jpg") };
}

/** Each has the address, what to wait for, and perhaps what to do first. */
const scenes = (links) => ({
  files: ["files", ".rows .row"],
  selection: [
    "files/Camera",
    ".menu",
    (tab) =>
      tab.page
        .locator(".rows .pick")
        .nth(1)
        .click()
        .then(() => tab.page.locator(".rows .end button").nth(1).click()),
  ],
  share: ["files", "dialog li", (tab) => tab.act("Workshop", "Share")],
  conflict: ["files/Documents", "dialog", (tab) => tab.click("Review")],
  versions: ["files", "dialog", (tab) => tab.act("Garden plan.md", "Versions")],
  move: ["files", ".picker button", (tab) => tab.act("Budget.csv", "Move")],
  rewind: ["files", "dialog li", (tab) => tab.act("Recipes", "Rewind").then(() => tab.click("An hour ago"))],
  text: ["files", "pre", (tab) => tab.open("Garden plan.md")],
  photos: ["photos", ".tile"],
  viewer: ["photos", ".preview img", (tab) => tab.page.locator(".tile").nth(2).click()],
  albums: ["albums", ".album img"],
  search: ["search?q=budget", ".hits"],
  shared: ["shared", ".card"],
  links: ["links", ".card"],
  trash: ["trash", ".rows .row"],
  account: ["account", ".card"],
  admin: ["admin", "table"],
  health: ["admin/health", ".stats"],
  audit: ["admin/audit", "table"],
  missing: ["files/Absent", ".state h2"],
  uploads: [
    "files/Recipes",
    ".uploads .icon-check",
    (tab) => tab.upload({ name: `${Date.now()}.txt`, mimeType: "text/plain", buffer: Buffer.alloc(9e4) }),
  ],
  "link-folder": [links.folder, ".rows .row"],
  "link-file": [links.file, ".preview img"],
  "sign-in": ["files", ".gate", (tab) => tab.context.clearCookies().then(() => tab.page.reload())],
  "set-up": ["setup/code", "[name=again]"],
});

const [folder, ...chosen] = process.argv.slice(2);
const [server, browser] = await Promise.all([startServer(), launch()]);
try {
  const links = await furnish(server, await browser.newPage());
  for (const look of chosen.length ? chosen : ["wide-light", "wide-dark", "narrow-light", "narrow-dark"]) {
    const [width, colorScheme] = look.split("-");
    const tab = await Tab.open(browser, server.url, server.admin, {
      ...(width === "wide" ? WIDE : PHONE),
      colorScheme,
      reducedMotion: "reduce",
    });
    for (const [name, [address, part, prepare]] of Object.entries(scenes(links))) {
      if (await tab.page.locator("dialog").count()) await tab.closeDialog();
      await tab.go(address);
      await prepare?.(tab);
      await tab.page.locator(part).first().waitFor();
      await tab.page.waitForFunction(() => [...document.images].every((it) => it.complete || it.y > innerHeight));
      await tab.page.mouse.move(0, 0);
      await tab.page.evaluate(() => document.querySelector(".list")?.blur());
      await tab.page.screenshot({ path: join(folder, `${name}-${look}.png`) });
    }
    await tab.context.close();
  }
} finally {
  await Promise.all([browser.close(), server.stop()]);
}
