import assert from "node:assert/strict";
import { png } from "./harness/samples.js";
import { eventually } from "./harness/server.js";
import { suite } from "./harness/suite.js";

const walk = suite();

/** Late in the evening, which the browser's zone must not make another day. */
const nameOf = (day, number) => `IMG_${day.replaceAll("-", "")}_2304${`${number}`.padStart(2, "0")}.png`;

async function library(account, days) {
  const shapes = [png(40, 30), png(30, 40), png(64, 36)];
  for (const [day, count] of Object.entries(days)) {
    await Promise.all(
      Array.from({ length: count }, (_, at) => account.put(`camera/${nameOf(day, at)}`, shapes[at % 3])),
    );
  }
  await account.photos(Object.values(days).reduce((sum, count) => sum + count));
}

walk("the timeline is justified, jumps to a date, and holds still while photos arrive", async ({ user }) => {
  const tab = await user();
  const { account, page } = tab;
  await library(account, { "2019-07-01": 30, "2021-03-04": 20, "2024-12-31": 10 });
  const tile = (day, number) => page.getByRole("option", { name: nameOf(day, number) });
  const slider = page.getByRole("slider", { name: "Timeline" });
  const showsDate = (text) => eventually(() => slider.getAttribute("aria-valuetext"), text);
  await tab.go("photos");
  await showsDate("31 Dec 2024");
  await tile("2024-12-31", 9).locator("img.loaded").waitFor();

  const [grid, track] = [await page.getByRole("listbox").boundingBox(), await slider.boundingBox()];
  const boxes = await page
    .getByRole("option")
    .evaluateAll((all) => all.map((it) => it.getBoundingClientRect().toJSON()));
  const top = Math.min(...boxes.map((box) => box.y));
  const row = boxes.filter((box) => box.y === top).sort((one, other) => one.x - other.x);
  assert(Math.abs(row.at(-1).x + row.at(-1).width - grid.x - grid.width) <= 1, "the row fills the width");
  assert(Math.abs(row[0].width / row[0].height - 40 / 30) < 0.02, "a photo keeps its shape");
  for (const [year, share] of Object.entries({ 2024: 0, 2021: 10 / 60, 2019: 30 / 60 })) {
    const label = await slider.getByText(year, { exact: true }).boundingBox();
    assert(Math.abs(label.y - track.y - share * track.height) <= 3, `${year} begins at its share`);
  }

  await page.mouse.click(track.x + 20, track.y + 0.55 * track.height);
  await showsDate("1 Jul 2019");
  await slider.press("Home");
  await showsDate("31 Dec 2024");
  await page.getByLabel("Jump to a date").fill("2022-01-01");
  await showsDate("4 Mar 2021");
  const before = await tile("2021-03-04", 19).boundingBox();
  await account.put(`camera/${nameOf("2023-05-05", 0)}`, png(20, 20));
  await tab.sees("61 items");
  assert.deepEqual(await tile("2021-03-04", 19).boundingBox(), before);

  await tile("2021-03-04", 19).click();
  await tab.sees(/4 March 2021.*23:04/, tab.dialog);
  await page.keyboard.press("ArrowLeft");
  await tab.sees(nameOf("2023-05-05", 0), tab.dialog);
  await page.waitForFunction(() => document.querySelector(".preview img")?.naturalWidth === 20);
  await tab.closeDialog();
  await page.keyboard.press("Space");
  await tab.click("Delete");
  await tab.sees("60 items");
});

walk("albums are made, filled, renamed and deleted", async ({ user }) => {
  const tab = await user();
  const { page } = tab;
  await library(tab.account, { "2021-03-04": 2, "2021-05-20": 2 });
  const tiles = page.getByRole("option");
  await tab.go("photos");
  await tab.sees(/4 Mar\s–\s20 May 2021/);
  await tiles.nth(0).locator(".tick").click();
  await tiles.nth(2).click({ modifiers: ["Shift"] });
  await tab.sees("3 selected");
  await tab.click("Add to an album");
  await tab.submit("Add", { Name: "Spring" });
  await page.getByRole("link", { name: "Albums" }).click();
  await page.getByRole("link", { name: "Spring 3 items" }).locator("img").click();
  await eventually(() => tiles.count(), 3);
  await tiles.nth(0).locator(".tick").click();
  await tab.click("Remove from the album");
  await tab.sees("2 items");
  await tab.click("More for this album");
  await tab.choose("Rename");
  await tab.submit("Rename", { Name: "March" });
  await page.getByRole("heading", { name: "March" }).waitFor();
  await tab.click("More for this album");
  await tab.choose("Delete the album");
  await tab.submit("Delete");
  await tab.sees("No albums yet");
  await tab.account.photos(4);
});
