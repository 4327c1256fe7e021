// The page of all the photos that the user can read. Each of the server's clusters is a section.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { keepPolling, WAIT_SECONDS } from "../core/live.js";
import { href, setTitle } from "../core/route.js";
import { notice } from "../ui/states.js";
import { Gallery } from "./gallery.js";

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
  function show({ clusters, months }) {
    /** @type {(id: string, stop?: AbortSignal) => Promise<Wire.Photo[]>} */
    const read = async (id, stop) => (await get(`/v1/photos/clusters/${id}`, {}, stop)).photos.reverse();
    const sections = clusters.map(({ id, from, to, photosCount }) => ({
      from,
      to,
      count: photosCount,
      read: read.bind(null, id),
    }));
    return gallery.show(sections.reverse(), months);
  }

  await show(index);
  keepPolling(signal, async (round) => {
    const { version } = await get("/v1/photos/timelines", { since: index.version, wait: WAIT_SECONDS }, round.signal);
    if (version === index.version) return;
    const fresh = await readIndex();
    await show(fresh);
    index = fresh;
  });
}
