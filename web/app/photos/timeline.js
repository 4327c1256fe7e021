// The page of all the photos that the user can read. Each of the server's clusters is a section, but
// for runs of small ones.

import { get, url } from "../core/api.js";
import { h } from "../core/dom.js";
import { keepPolling, WAIT_SECONDS } from "../core/live.js";
import { href, setTitle } from "../core/route.js";
import { notice } from "../ui/states.js";
import { Gallery } from "./gallery.js";

/** Neighbours in one year that have fewer photos share a heading, or most rows would be half empty. */
const FEW = 10;

/** @param {Wire.PhotoIndex["clusters"]} clusters */
function sectionsOf(clusters) {
  /** @type {{from: string, to: string, count: number, route: string}[]} */
  const runs = [];
  for (const { id, from, to, photosCount: count } of clusters) {
    const last = runs.at(-1);
    if (last && last.count < FEW && count < FEW && last.from.slice(0, 4) === to.slice(0, 4)) {
      const route = url("/v1/photos", { from: last.from.slice(0, 10), to: to.slice(0, 10) });
      Object.assign(last, { to, count: last.count + count, route });
    } else runs.push({ from, to, count, route: `/v1/photos/clusters/${id}` });
  }
  /** @type {(route: string, signal?: AbortSignal) => Promise<Wire.Photo[]>} */
  const read = async (route, signal) => (await get(route, {}, signal)).photos.reverse();
  return runs.reverse().map(({ route, ...run }) => ({ ...run, read: read.bind(null, route) }));
}

/** @type {import("../core/route.js").Page} */
export async function timelinePage(main, { signal }) {
  setTitle("Photos");
  /** @returns {Promise<Wire.PhotoIndex>} */
  const readIndex = () => get("/v1/photos/clusters", {}, signal);
  let index = await readIndex();
  const advice = "Photos and videos that you upload or sync, in any folder, show here by the date they were taken.";
  const gallery = new Gallery(
    main,
    signal,
    notice("image", "No photos yet", advice, h("a", { class: "button primary", href: href("files") }, "Go to Files")),
  );
  gallery.heading.textContent = "Photos";

  /** @param {Wire.PhotoIndex} shown */
  const show = ({ clusters, months }) => gallery.show(sectionsOf(clusters), months);

  await show(index);
  keepPolling(signal, async (round) => {
    const { version } = await get("/v1/photos/timelines", { since: index.version, wait: WAIT_SECONDS }, round.signal);
    if (version === index.version) return;
    const fresh = await readIndex();
    await show(fresh);
    index = fresh;
  });
}
