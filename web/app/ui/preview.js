// One file's content. Text, HTML included, is shown as text, and an SVG only as an image.

import { isAbort, send, SERVER, url } from "../core/api.js";
import { fill, h, save } from "../core/dom.js";
import { bytes } from "../core/format.js";
import { kindOf } from "../core/kinds.js";
import { extensionOf } from "../core/names.js";
import { button } from "./controls.js";
import { explain, notice, spinner } from "./states.js";

const TEXT_BYTES = 512 << 10;

/**
 * @typedef {object} Previewed
 * @property {string} name
 * @property {number} size
 * @property {string} content its URL
 * @property {string} [picture] the URL of a large thumbnail
 */

/** @type {(file: Previewed, signal: AbortSignal) => HTMLElement} */
export function preview(file, signal) {
  const stage = h("div", "preview");
  const refuse = (/** @type {string} */ why) => {
    const download = button(`Download (${bytes(file.size)})`, () => save(file.content, file.name), {
      icon: "download",
      look: "primary",
    });
    fill(stage, notice("file", "No preview", why, download));
  };
  const [kind, src] = [kindOf(file.name), url(file.content, { preview: extensionOf(file.name) })];
  const onerror = () => signal.aborted || refuse("This browser cannot show the file, or it could not be read.");
  if (file.size === 0) return fill(stage, notice("file", "This file is empty", ""));
  if (kind === "video" || kind === "audio") {
    const player = h(kind, {
      src,
      controls: true,
      preload: "metadata",
      playsinline: true,
      "aria-label": file.name,
      onerror,
    });
    // Or it would go on downloading.
    signal.addEventListener("abort", () => (player.removeAttribute("src"), player.load()));
    return fill(stage, player);
  }
  if (kind === "image" || file.picture) {
    const image = h("img", { src: file.picture ?? src, alt: file.name, draggable: "false", onerror });
    image.onclick = (event) => {
      const [x, y] = [event.offsetX / image.width, event.offsetY / image.height];
      const center = () =>
        stage.scrollTo(x * image.width - stage.clientWidth / 2, y * image.height - stage.clientHeight / 2);
      if (stage.classList.toggle("zoomed") && kind === "image") image.src = SERVER + src;
      image.decode().then(center, () => {});
    };
    return fill(stage, image);
  }
  if (kind === "pdf" && navigator.pdfViewerEnabled) return fill(stage, h("iframe", { src, title: file.name }));
  if (kind === "pdf") refuse("This browser has no viewer for PDFs.");
  else {
    fill(stage, spinner());
    const show = (/** @type {string | null} */ text) => {
      if (text === null) return refuse("Files of this kind cannot be shown here.");
      const rest =
        file.size > TEXT_BYTES && h("p", "hint", `This is the first ${bytes(TEXT_BYTES)} of ${bytes(file.size)}.`);
      fill(
        stage,
        h("div", { class: "paper", tabindex: 0, role: "document", "aria-label": file.name }, rest, h("pre", {}, text)),
      );
    };
    readText(file, signal).then(show, (error) => isAbort(error) || refuse(explain(error)));
  }
  return stage;
}

/** @type {(file: Previewed, signal: AbortSignal) => Promise<string | null>} null if it is not text */
async function readText(file, signal) {
  const reply = await send("GET", file.content, { signal, headers: { Range: `bytes=0-${TEXT_BYTES - 1}` } });
  const data = new Uint8Array(await reply.arrayBuffer());
  const utf16 = { "255,254": "utf-16le", "254,255": "utf-16be" }[data.subarray(0, 2).join()];
  if (utf16) return new TextDecoder(utf16).decode(data);
  if (data.includes(0)) return null;
  try {
    // As a stream, so that a character which the range has cut is no error.
    return new TextDecoder("utf-8", { fatal: true }).decode(data, { stream: true });
  } catch {
    return new TextDecoder("windows-1252").decode(data);
  }
}
