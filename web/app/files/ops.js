// Changes to the tree, and downloads. What can be undone offers that, and asks nothing first.

import { batches, del, freshKey, get, hasCode, post, Problem, sleep, url } from "../core/api.js";
import { save } from "../core/dom.js";
import { drive, isHome } from "../core/drive.js";
import { plural } from "../core/format.js";
import { contentUrl, fold, freeName, inside, isFolder, isWithin, join, namespaceOf } from "../core/names.js";
import { toast } from "../ui/toast.js";

const COMMIT_OPS = 1000;
const JOB_POLL_MS = 400;
const COPY_NAMES = 20;

/** The server takes 500 names, and most proxies a URL of 8 KiB. */
const ZIP_NAMES = 500;
const ZIP_URL_LENGTH = 7500;

/** @typedef {{fileId: string, name: string}} Target */
/** @typedef {{op: string, fileId?: string, parentId?: string} & Record<string, unknown>} Op */

/** @param {{name: string}[]} items */
export const subject = (items) => (items.length === 1 ? `“${items[0].name}”` : plural(items.length, "item"));

/**
 * Each op goes to the namespace of the id that it names. Over 1,000 are not all or none.
 * @param {Op[]} ops
 * @returns {Promise<Wire.Outcome[]>}
 */
export async function commit(ops) {
  const results = [];
  for (const [namespaceId, group] of Map.groupBy(ops, (op) => namespaceOf(op.fileId ?? op.parentId ?? ""))) {
    for (const batch of batches(group, COMMIT_OPS)) {
      const reply = await post(`/v1/namespaces/${namespaceId}/commit`, { idempotencyKey: freshKey(), ops: batch });
      results.push(...reply.results);
    }
  }
  return results;
}

/** @param {Target[]} items */
export async function restore(items) {
  const results = await commit(items.map(({ fileId }) => ({ op: "restore", fileId })));
  const renamed = results.filter((result) => result.conflict).length;
  toast(`Restored ${subject(items)}.${renamed ? " Where the name was taken, “(restored)” was added." : ""}`);
}

/** @param {Target[]} items */
export async function trash(items) {
  await commit(items.map(({ fileId }) => ({ op: "delete", fileId })));
  toast(`Moved ${subject(items)} to the trash.`, { action: ["Undo", () => restore(items)] });
}

/**
 * Runs a share, or a move or a copy between namespaces, and shows its progress.
 * @param {string} doing such as `Moving “a”`
 * @param {{kind: string, fileId: string} & Record<string, unknown>} request
 */
export async function runJob(doing, request) {
  /** @type {Wire.Job} */
  let job = await post(`/v1/namespaces/${namespaceOf(request.fileId)}/jobs`, {
    ...request,
    idempotencyKey: freshKey(),
  });
  const route = `/v1/jobs/${job.jobId}`;
  const progress = toast(`${doing}…`, { lasting: true, action: ["Cancel", () => del(route)] });
  try {
    while (job.state !== "done" && job.state !== "failed") {
      await sleep(JOB_POLL_MS);
      job = await get(route);
      progress.say(`${doing}… ${Math.floor((100 * job.doneBytes) / (job.totalBytes || 1))}%`);
    }
  } finally {
    progress.close();
  }
  if (job.error) throw new Problem(job.error.code, job.error.detail, 409);
  return job;
}

/** @type {(folderId: string) => Promise<string>} within its own namespace */
export const pathOf = async (folderId) => (await get(`/v1/files/${folderId}`, { limit: 1 })).path;

/** @type {(entries: Wire.Entry[], folderId: string) => Promise<void>} */
export async function move(entries, folderId) {
  const toNamespaceId = namespaceOf(folderId);
  /** @type {(parentOf: (entry: Wire.Entry) => string) => Promise<unknown>} */
  const put = (parentOf) =>
    commit(entries.map((it) => ({ op: "move", fileId: it.fileId, toParentId: parentOf(it), to: it.name })));
  if (namespaceOf(entries[0].fileId) === toNamespaceId) {
    await put(() => folderId);
    return void toast(`Moved ${subject(entries)}.`, { action: ["Undo", () => put((entry) => entry.parentId)] });
  }
  const path = await pathOf(folderId);
  for (const { fileId, name } of entries) {
    await runJob(`Moving “${name}”`, { kind: "move", fileId, toNamespaceId, to: join(path, name) });
  }
  toast(`Moved ${subject(entries)}.`);
}

/** @param {Wire.Planned} outcome of a copy or a rewind */
export function checkPlan({ failed, failures: [first] }) {
  if (failed)
    throw new Problem("partial", `${plural(failed, "change")} failed, such as “${first.path}”: ${first.detail}`, 409);
}

/**
 * A name that is taken gets a number.
 * @type {(entries: Wire.Entry[], folderId: string) => Promise<void>}
 */
export async function copy(entries, folderId) {
  const [toNamespaceId, path] = [namespaceOf(folderId), await pathOf(folderId)];
  for (const entry of entries) {
    const fileId = inside(entry);
    const taken = new Set(entry.parentId === folderId ? [fold(entry.name)] : []);
    for (;;) {
      const name = freeName(entry.name, taken);
      const to = join(path, name);
      try {
        if (namespaceOf(fileId) === toNamespaceId)
          checkPlan(await post(`/v1/namespaces/${toNamespaceId}/copy`, { fileId, to }));
        else await runJob(`Copying “${name}”`, { kind: "copy", fileId, toNamespaceId, to });
        break;
      } catch (error) {
        if (!hasCode(error, "already_exists") || taken.add(fold(name)).size > COPY_NAMES) throw error;
      }
    }
  }
  toast(`Copied ${subject(entries)}.`);
}

/** @type {(paths: string[], folderId: string) => void} which are in the same namespace */
function warnOfShares(paths, folderId) {
  const isBelow = (/** @type {Wire.Share} */ { path }) => path && paths.some((top) => isWithin(path, top));
  if (isHome(namespaceOf(folderId)) && drive.shares.some(isBelow))
    toast("A zip leaves out shared folders. Download each of those by itself.", { tone: "warn" });
}

/** @param {string} folderId */
export async function downloadFolder(folderId) {
  save(`/v1/files/${folderId}/zip`, "");
  warnOfShares([await pathOf(folderId)], folderId);
}

/**
 * One file comes as it is, and anything else as a zip.
 * @param {Wire.Entry[]} entries
 * @param {import("./folder.js").Folder} folder which holds them
 */
export function download(entries, folder) {
  const [first] = entries;
  if (entries.length === 1)
    return isFolder(first) ? downloadFolder(inside(first)) : save(contentUrl(first), first.name);
  const plain = entries.filter((entry) => entry.kind !== "mount");
  if (entries.length === folder.children.size && folder.isWhole) return downloadFolder(folder.id);
  const href = url(`/v1/files/${folder.id}/zip`, { only: plain.map((entry) => entry.name).join("/") });
  if (plain.length > ZIP_NAMES || href.length > ZIP_URL_LENGTH) {
    throw new Problem("too_large", "that is too many for one zip; choose fewer, or download the whole folder", 413);
  }
  if (plain.length) save(href, "");
  warnOfShares(
    entries.map((entry) => folder.placeOf(entry.name).path),
    folder.id,
  );
}
