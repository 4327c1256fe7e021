// Shows the uploads, and offers to finish those that a reload cut short.

import { Problem } from "../core/api.js";
import { fill, h, words } from "../core/dom.js";
import { bytes, count, plural } from "../core/format.js";
import { nameOf } from "../core/names.js";
import { button, iconButton } from "../ui/controls.js";
import { confirmThen } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { chooseFiles } from "./pick.js";
import { cancel, clear, enqueue, isPending, queue, retry, setPaused } from "./queue.js";
import { abandon, isOf, unfinished } from "./send.js";

/** Those that need attention come first. */
const SHOWN = 40;
const REDRAW_MS = 150;

/** @typedef {import("./queue.js").Upload} Upload */
/** @typedef {import("./send.js").Begun} Begun */

/** @type {(name: string, detail: HTMLElement, ...rest: import("../core/dom.js").Child[]) => HTMLElement} */
const row = (name, detail, ...rest) => h("li", {}, h("div", "titles", words(name), detail), ...rest);

/** @param {Upload} upload */
function uploadRow(upload) {
  const [name, { state, file }] = [nameOf(upload.place.path), upload];
  const detail = h("small", state === "failed" ? "problem" : "");
  const element = row(
    name,
    detail,
    state === "failed" && iconButton(`Try ${name} again`, "restore", () => retry([upload])),
    state === "done" ? icon("check") : iconButton(`Cancel ${name}`, "close", () => cancel([upload])),
  );
  const update = () => {
    const progress =
      state === "done" || upload.sent === 0 ? bytes(file.size) : `${bytes(upload.sent)} of ${bytes(file.size)}`;
    detail.textContent = upload.note || progress;
  };
  return { element, state, update };
}

export function uploadsPanel() {
  let interrupted = unfinished();
  const [title, bar, list, leftovers] = [
    h("strong", { role: "status" }),
    h("progress", { "aria-label": "All uploads" }),
    h("ul", "items"),
    h("ul", "items"),
  ];
  const pause = iconButton("Pause", "pause", () => setPaused(true));
  const resume = iconButton("Resume", "play", () => setPaused(false));
  const again = iconButton("Try the failed ones again", "restore", () =>
    retry(queue.uploads.filter((it) => it.state === "failed")),
  );
  const fold = iconButton(
    "Show or hide the list",
    "down",
    () => void (fold.ariaExpanded = `${!panel.classList.toggle("folded")}`),
  );
  const close = iconButton("Close the uploads", "close", async () => {
    const finish = async () => ((interrupted = []), clear());
    if (queue.uploads.some(isPending))
      await confirmThen("Stop uploading?", "What has been uploaded stays.", "Stop", finish);
    else await finish();
  });
  const head = h("header", {}, title, pause, resume, again, fold, close);
  const panel = h(
    "section",
    { class: "uploads", "aria-label": "Uploads", hidden: true },
    head,
    bar,
    h("div", "body", leftovers, list),
  );
  /** @type {Map<Upload, ReturnType<typeof uploadRow>>} */
  let rows = new Map();

  /** @param {Begun} begun */
  function leftover(begun) {
    const goOn = async () => {
      const { files } = await chooseFiles(false);
      const file = files.find((it) => isOf(begun, it.file))?.file;
      if (file) enqueue([{ file, place: begun.place }]);
      else if (files.length)
        throw new Problem("another_file", `that is not “${begun.name}” as it was when its upload began`, 400);
    };
    const discard = () => ((interrupted = interrupted.filter((it) => it !== begun)), draw(), abandon(begun));
    const detail = h("small", {}, `Stopped at ${bytes(begun.sent)} of ${bytes(begun.size)}`);
    return row(
      begun.name,
      detail,
      button("Choose it to resume", () => void goOn()),
      iconButton(`Discard ${begun.name}`, "close", discard),
    );
  }

  function draw() {
    const { sending = [], waiting = [], failed = [], done = [] } = Object.groupBy(queue.uploads, (it) => it.state);
    const [all, left] = [[...failed, ...sending, ...waiting, ...done.toReversed()], sending.length + waiting.length];
    interrupted = interrupted.filter((begun) => !all.some((it) => isOf(begun, it.file)));
    if (leftovers.children.length !== interrupted.length) fill(leftovers, interrupted.map(leftover));
    panel.hidden = all.length + interrupted.length === 0;
    [pause.hidden, resume.hidden] = [!left || queue.isPaused, !left || !queue.isPaused];
    [again.hidden, bar.hidden] = [failed.length === 0, !left];
    bar.max = all.reduce((sum, it) => sum + it.file.size, 1);
    bar.value = all.reduce((sum, it) => sum + it.sent, 0);

    let text = `Uploaded ${plural(done.length, "file")}`;
    if (left) text = `${queue.isPaused ? "Paused" : "Uploading"}, ${count(left)} to go`;
    else if (failed.length) text = `${plural(failed.length, "upload")} failed`;
    else if (all.length === 0) text = "Unfinished uploads";
    if (title.textContent !== text) title.textContent = text;

    // A row that stays is not made again, so that a click on it is not lost.
    const kept = (/** @type {Upload} */ it) => (rows.get(it)?.state === it.state ? rows.get(it) : undefined);
    rows = new Map(all.slice(0, SHOWN).map((it) => [it, kept(it) ?? uploadRow(it)]));
    const elements = Array.from(rows.values(), ({ element, update }) => (update(), element));
    if (elements.length !== list.children.length || elements.some((it, at) => it !== list.children[at]))
      fill(list, elements);
  }

  let isDue = false;
  queue.onChange = () => {
    if (!isDue) setTimeout(() => ((isDue = false), draw()), REDRAW_MS);
    isDue = true;
  };
  draw();
  return panel;
}
