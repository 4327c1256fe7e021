// Moves one file's bytes: a small one by PUT, and a large one by tus, which goes on where it stopped.

import { base64, freshKey, Problem, PROOF, send, SERVER, url } from "../core/api.js";
import { drive } from "../core/drive.js";
import { routeTo } from "../core/names.js";
import { recall, remember } from "../core/settings.js";

/** The most in one request, well under the 100 MB that some proxies allow. */
const PIECE_BYTES = 16 << 20;

const TUS = { "Tus-Resumable": "1.0.0" };

/** The server drops an upload that has been idle for a week. */
const KEPT_MS = 7 * 24 * 3600 * 1000;

/** @typedef {import("../core/names.js").Place} Place */
/** @typedef {{file: File, place: Place, baseVersionId?: string, key?: string}} Task */
/**
 * A large upload that has begun. A page cannot keep the file itself, so after a reload it is
 * known by its name, size and time.
 * @typedef {{route: string, place: Place, name: string, size: number, lastModified: number, sent: number, at: number}} Begun
 */

const storageKey = () => `uploads.${drive.me.accountId}`;

/** @returns {Begun[]} */
export const unfinished = () =>
  (recall(storageKey()) ?? []).filter((/** @type {Begun} */ it) => Date.now() - it.at < KEPT_MS);

/** @type {(route: string, now?: Begun) => void} */
function note(route, now) {
  const list = [...unfinished().filter((it) => it.route !== route), ...(now ? [now] : [])];
  remember(storageKey(), list.length ? list : null);
}

/** @type {(begun: Begun, file: File) => boolean} */
export const isOf = (begun, file) =>
  begun.name === file.name && begun.size === file.size && begun.lastModified === file.lastModified;

/** @param {Task} task */
export const begunFor = ({ file, place }) =>
  unfinished().find(
    (it) => isOf(it, file) && it.place.path === place.path && it.place.namespaceId === place.namespaceId,
  );

/** @param {Begun} begun */
export async function abandon({ route }) {
  note(route);
  // If this fails, the upload expires by itself.
  await send("DELETE", route, { headers: TUS }).catch(() => {});
}

/** @typedef {{signal: AbortSignal, onProgress: (bytes: number) => void}} Watch */

/**
 * `fetch` tells nothing of an upload's progress.
 * @type {(method: string, target: string, headers: Record<string, string>, body: Blob, watch: Watch) => Promise<XMLHttpRequest>}
 */
function transmit(method, target, headers, body, { signal, onProgress }) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open(method, SERVER + target);
    for (const [name, value] of Object.entries({ ...PROOF, ...headers })) request.setRequestHeader(name, value);
    const stop = () => request.abort();
    signal.addEventListener("abort", stop);
    request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onloadend = async () => {
      signal.removeEventListener("abort", stop);
      if (signal.aborted) return reject(signal.reason);
      if (request.status)
        return request.status < 300 ? resolve(request) : reject(Problem.of(request.status, request.responseText));
      const isReadable = await body
        .slice(0, 1)
        .arrayBuffer()
        .then(
          () => true,
          () => false,
        );
      reject(
        isReadable
          ? Problem.offline()
          : new Problem("unreadable", "the file has changed or gone since it was chosen", 400),
      );
    };
    request.send(body);
  });
}

/** @type {(task: Task, watch: Watch) => Promise<void>} It is safe to call again after any failure. */
export async function sendFile(task, watch) {
  const { file, place, baseVersionId } = task;
  const mtime = new Date(file.lastModified).toISOString();
  if (file.size <= PIECE_BYTES) {
    const headers = { "Idempotency-Key": (task.key ??= freshKey()) };
    return void (await transmit("PUT", url(routeTo("content", place), { baseVersionId, mtime }), headers, file, watch));
  }
  const begun = (await resume(task, watch.signal)) ?? (await begin(task, mtime));
  while (begun.sent < file.size) {
    note(begun.route, { ...begun, at: Date.now() });
    const from = begun.sent;
    const headers = { ...TUS, "Content-Type": "application/offset+octet-stream", "Upload-Offset": `${from}` };
    const onProgress = (/** @type {number} */ bytes) => watch.onProgress(from + bytes);
    onProgress(0);
    const reply = await transmit("PATCH", begun.route, headers, file.slice(from, from + PIECE_BYTES), {
      ...watch,
      onProgress,
    });
    begun.sent = Number(reply.getResponseHeader("Upload-Offset"));
  }
  note(begun.route);
}

/** @type {(task: Task, signal: AbortSignal) => Promise<Begun | undefined>} */
async function resume(task, signal) {
  const begun = begunFor(task);
  if (!begun) return undefined;
  try {
    const reply = await send("HEAD", begun.route, { headers: TUS, signal });
    return { ...begun, sent: Number(reply.headers.get("Upload-Offset")) };
  } catch (error) {
    if (!(error instanceof Problem && [404, 410].includes(error.status))) throw error;
    return void note(begun.route);
  }
}

/** @type {(task: Task, mtime: string) => Promise<Begun>} */
async function begin({ file: { name, size, lastModified }, place, baseVersionId }, mtime) {
  const metadata = Object.entries({
    namespace: place.namespaceId,
    path: place.path,
    mtime,
    onConflict: "copy",
    baseVersionId,
  });
  const pairs = metadata.flatMap(([key, value]) => (value ? [`${key} ${base64(value)}`] : []));
  const reply = await send("POST", "/v1/tus", {
    headers: { ...TUS, "Upload-Length": `${size}`, "Upload-Metadata": pairs.join(",") },
  });
  const route = `/v1/tus/${reply.headers.get("Location")?.split("/").pop()}`;
  return { route, place, name, size, lastModified, sent: 0, at: Date.now() };
}
