import assert from "node:assert/strict";
import { eventually } from "./harness/server.js";
import { suite } from "./harness/suite.js";

const walk = suite({ TIDEMARK_SEARCH: "false" });
const DAY_MS = 86_400_000;

walk("a folder of 100,000 has only the rows in view, which stay put as others come", async ({ user }) => {
  const tab = await user();
  const { account, page } = tab;
  for (let first = 0; first < 100_000; first += 1000) {
    await account.commit(
      ...Array.from({ length: 1000 }, (_, at) => ({ op: "put", path: `big/file ${first + at}`, chunks: [] })),
    );
  }
  await tab.go("files/big");
  await tab.sees("100,000 items");
  await page.keyboard.press("End");
  await tab.row("file 99999").waitFor();
  await page.locator(".rows").evaluate((rows) => (rows.scrollTop = rows.scrollHeight / 2));
  const before = await tab.row("file 50002").boundingBox();
  assert((await page.getByRole("row").count()) < 40);
  await account.put("big/a newcomer");
  await tab.sees("100,001 items");
  assert.deepEqual(await tab.row("file 50002").boundingBox(), before);
  await page.keyboard.press("Control+a");
  await tab.sees("100,001 selected");
});

// A debug build would take minutes to store so many, so the test answers for the timeline. The
// benchmark `web-photos` has a real library.
walk("a grid of 1,000,000 photos, taller than any element, never jumps as it loads", async ({ user }) => {
  const tab = await user();
  const { page } = tab;
  const dayOf = (id) => new Date(Date.UTC(2000, 0, 1) + id * DAY_MS).toISOString().slice(0, 10);
  const clusters = Array.from({ length: 10_000 }, (_, id) => ({
    id,
    from: `${dayOf(id)}T12:00`,
    to: `${dayOf(id)}T12:00`,
    photosCount: 100,
  }));
  const months = {};
  for (const { from } of clusters) months[from.slice(0, 7)] = (months[from.slice(0, 7)] ?? 0) + 100;
  const index = {
    version: 0,
    clusters,
    months: Object.entries(months).map(([month, photosCount]) => ({ month, photosCount })),
  };
  // Upright ones and panoramas by turns, so that every guess at a height is far out.
  const photo = (id, at) => {
    const name = `${id}-${at}`;
    return {
      fileId: name,
      name,
      thumbnailUrl: name,
      takenAt: clusters[id].from,
      width: id % 2 ? 2 : 9,
      height: 3,
      hasPreview: false,
    };
  };
  await page.route("**/v1/photos/clusters", (route) => route.fulfill({ json: index }));
  await page.route("**/v1/photos/clusters/*", (route) => {
    const id = Number(route.request().url().split("/").pop());
    return route.fulfill({ json: { photos: Array.from({ length: 100 }, (_, at) => photo(id, at)) } });
  });
  const tile = (name) => page.getByRole("option", { name: `Photo ${name},` });
  const isInView = (name) =>
    eventually(
      () =>
        tile(name)
          .boundingBox()
          .then(({ y }) => y > 100 && y < 790),
      true,
    );
  await tab.go("photos");
  await isInView("9999-99");
  await page.keyboard.press("End");
  await isInView("0-0");
  await page.getByLabel("Jump to a date").fill(dayOf(1234));
  await isInView("1234-99");
  assert((await page.getByRole("option").count()) < 150);

  // Up through sections that have not been read: what is on the screen moves by the scroll alone.
  const slips = await page.getByRole("listbox").evaluate(async (grid) => {
    const tops = () => new Map([...grid.querySelectorAll(".tile")].map((it) => [it, it.getBoundingClientRect().top]));
    const found = [];
    while (!grid.querySelector("[aria-label^='Photo 1238-']")) {
      const before = tops();
      const step = grid.querySelector(".unread") ? 0 : 400;
      grid.scrollTop -= step;
      await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
      for (const [it, top] of tops()) if (before.has(it)) found.push(Math.abs(top - before.get(it) - step));
    }
    return found;
  });
  assert(slips.length > 100);
  assert.equal(Math.max(...slips), 0);

  await page.getByRole("slider").press("Home");
  await isInView("9999-99");
  assert.equal(await page.getByRole("listbox").evaluate((grid) => grid.scrollTop), 0);
});
