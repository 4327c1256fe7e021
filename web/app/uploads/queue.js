// The uploads of this tab. They go on from page to page, and wait out a lost connection.

import { get, hasCode, isAbort, Problem, sleep } from "../core/api.js";
import { explain } from "../ui/states.js";
import { abandon, begunFor, sendFile } from "./send.js";

/** Of a browser's six HTTP/1 connections, this leaves some for the long polls and the page. */
const AT_ONCE = 3;
const LONGEST_BACKOFF_MS = 15_000;

/**
 * @typedef {import("./send.js").Task & {
 *   state: "waiting" | "sending" | "done" | "failed" | "cancelled", sent: number, note: string, run?: AbortController
 * }} Upload
 */

export const queue = {
  /** @type {Upload[]} */
  uploads: [],
  isPaused: false,
  onChange: () => {},
};

/** No upload before this one is waiting. */
let next = 0;
let running = 0;

/** @param {Upload} upload */
export const isPending = ({ state }) => state === "waiting" || state === "sending";

/** @param {import("./send.js").Task[]} tasks */
export function enqueue(tasks) {
  const key = (/** @type {import("./send.js").Task} */ { place, file }) =>
    [place.namespaceId, file.size, file.lastModified, place.path].join("/");
  const pending = new Set(queue.uploads.filter(isPending).map(key));
  for (const task of tasks)
    if (!pending.has(key(task))) queue.uploads.push({ ...task, state: "waiting", sent: 0, note: "" });
  pump();
}

function pump() {
  for (; !queue.isPaused && running < AT_ONCE && next < queue.uploads.length; next++) {
    if (queue.uploads[next].state === "waiting") run(queue.uploads[next]);
  }
  queue.onChange();
}

/** @param {Upload} upload */
async function run(upload) {
  running++;
  upload.state = "sending";
  try {
    await persist(upload, (upload.run = new AbortController()).signal);
    Object.assign(upload, { state: "done", sent: upload.file.size, note: "" });
  } catch (error) {
    if (!isAbort(error)) Object.assign(upload, { state: "failed", note: explain(error) });
    else if (upload.state === "sending") [upload.state, next] = ["waiting", 0];
    else discard(upload);
    if (hasCode(error, "unauthorized")) queue.isPaused = true;
  }
  running--;
  pump();
}

/** @type {(upload: Upload, signal: AbortSignal) => Promise<void>} */
async function persist(upload, signal) {
  let failures = 0;
  const onProgress = (/** @type {number} */ sent) => {
    Object.assign(upload, { sent, note: "" });
    queue.onChange();
  };
  for (;;) {
    try {
      return await sendFile(upload, { signal, onProgress });
    } catch (error) {
      // A piece that was cut off may still be landing, and so move the offset.
      const isEarly =
        error instanceof Problem && [409, 423].includes(error.status) && failures < 3 && !!begunFor(upload);
      if (!(error instanceof Problem && (error.isPassing || isEarly))) throw error;
      // A redirect to the other region looks like a lost connection.
      const cause = error.status || (await get(`/v1/namespaces/${upload.place.namespaceId}`).catch((it) => it));
      if (hasCode(cause, "wrong_region")) throw cause;
      upload.note = `${error.message} Trying again…`;
      queue.onChange();
      await sleep(Math.min(LONGEST_BACKOFF_MS, 500 * 2 ** failures++), signal);
    }
  }
}

/** @param {Upload} upload */
function discard(upload) {
  const begun = begunFor(upload);
  if (begun) abandon(begun);
}

/** @param {boolean} isPaused */
export function setPaused(isPaused) {
  queue.isPaused = isPaused;
  if (isPaused) for (const upload of queue.uploads) upload.run?.abort();
  pump();
}

/** @param {Upload[]} uploads */
export function cancel(uploads) {
  for (const upload of uploads.filter((it) => it.state !== "done")) {
    const isSending = upload.state === "sending";
    upload.state = "cancelled";
    if (isSending) upload.run?.abort();
    else if (upload.run) discard(upload);
  }
  queue.onChange();
}

/** @param {Upload[]} uploads */
export function retry(uploads) {
  for (const upload of uploads) Object.assign(upload, { state: "waiting", note: "" });
  next = 0;
  pump();
}

/** Cancels all that is left, and empties the list. */
export function clear() {
  cancel(queue.uploads);
  [queue.uploads, queue.isPaused, next] = [[], false, 0];
  queue.onChange();
}

addEventListener("beforeunload", (event) => queue.uploads.some(isPending) && event.preventDefault());
