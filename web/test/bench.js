// Times the photo grid of the server at TIDEMARK_URL, for the benchmark row `web-photos`. It prints
// seconds, as JSON. The clock is the page's own.

import { launch, signIn } from "./harness/chromium.js";

const OPENINGS = 9;
const JUMPS = 30;

/** Before each opening, so that it does not share the cores with the end of the last one. */
const REST_MS = 1000;

/** In the page: resolves once a state has been painted, with the time of that. */
function defineClock() {
  const frame = () => new Promise(requestAnimationFrame);
  const when = async (holds) => {
    while (!holds()) await frame();
    await frame();
    await new Promise((resolve) => setTimeout(resolve));
    return performance.now();
  };
  const inView = (selector) =>
    [...document.querySelectorAll(selector)].filter(
      (it) => it.getBoundingClientRect().top < innerHeight && it.getBoundingClientRect().bottom > 130,
    );
  const isGrid = () => inView(".tile").length > 0 && inView(".unread").length === 0;
  window.timeGrid = async (start, isThere = () => true) => {
    const grid = await when(() => isThere() && isGrid());
    const isFull = () => inView(".tile img:not(.loaded)").length === 0;
    const full = isFull() ? grid : await when(isFull);
    return [grid, full].map((end) => (end - start) / 1000);
  };
  window.opening = window.timeGrid(0);
}

function jump(date) {
  const [input, before] = [document.querySelector("input[type=date]"), document.querySelector(".tile")];
  const start = performance.now();
  input.value = date;
  input.dispatchEvent(new Event("input"));
  return window.timeGrid(start, () => !before.isConnected && input.value <= date);
}

const { TIDEMARK_URL: url, TIDEMARK_TOKEN: token } = process.env;
const browser = await launch();
try {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 } });
  await signIn(context, url, token);
  const { clusters } = await (await context.request.get(`${url}/v1/photos/clusters`)).json();
  await context.addInitScript(defineClock);
  const page = await context.newPage();
  page.on("pageerror", (error) => {
    console.error(error);
    process.exit(1);
  });

  // The first opening fills the browser's cache, as a user's first visit does, and is not counted.
  const openings = [];
  for (let round = 0; round <= OPENINGS; round++) {
    await page.goto("about:blank");
    await page.waitForTimeout(REST_MS);
    await page.goto(`${url}/#/photos`, { waitUntil: "commit" });
    openings.push(await page.evaluate(() => window.opening));
  }
  openings.shift();

  // Far apart, and each to a cluster that has not been read.
  const jumps = [];
  for (let round = 1; round <= JUMPS; round++) {
    const { to } = clusters[Math.floor(((round * 0.618) % 1) * 0.95 * clusters.length)];
    jumps.push(await page.evaluate(jump, to.slice(0, 10)));
  }
  const column = (pairs, at) => pairs.map((pair) => pair[at]);
  console.log(
    JSON.stringify({
      firstGrids: column(openings, 0),
      firstFull: column(openings, 1),
      jumps: column(jumps, 0),
      jumpsFull: column(jumps, 1),
    }),
  );
} finally {
  await browser.close();
}
