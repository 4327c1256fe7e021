// Who is signed in, the namespaces that they can reach, and where those lie in their drive.

import { all } from "./api.js";
import { join, nameOf, parentOf } from "./names.js";
import { href } from "./route.js";

/** @typedef {import("./names.js").Place} Place */

export const drive = {
  me: /** @type {Wire.Me} */ ({}),
  /** Each cursor is how far its changes have been announced. @type {Map<string, Wire.Namespace>} */
  namespaces: new Map(),
  /** @type {Wire.Share[]} */
  shares: [],
};

/** Says `read` after each reading, and `shares` if that found them changed. */
export const driveEvents = new EventTarget();

let [readings, applied] = [0, 0];

/** Reads the namespaces and the shares again. Known namespaces keep their cursors. */
export async function refreshDrive() {
  const reading = ++readings;
  /** @type {[Wire.Namespace[], Wire.Share[]]} */
  const [namespaces, shares] = await Promise.all([all("/v1/namespaces", "namespaces"), all("/v1/shares", "shares")]);
  if (reading < applied) return;
  applied = reading;
  drive.namespaces = new Map(namespaces.map((it) => [it.namespaceId, drive.namespaces.get(it.namespaceId) ?? it]));
  const isNews = JSON.stringify(shares) !== JSON.stringify(drive.shares);
  drive.shares = shares;
  driveEvents.dispatchEvent(new Event("read"));
  if (isNews) driveEvents.dispatchEvent(new Event("shares"));
}

/** @param {string} namespaceId */
export const shareOf = (namespaceId) => drive.shares.find((share) => share.namespaceId === namespaceId);

/** @param {string} namespaceId */
export const mayWrite = (namespaceId) => shareOf(namespaceId)?.role !== "viewer";

/** @param {string} namespaceId */
export const isHome = (namespaceId) => namespaceId === drive.me.homeNamespaceId;

/** @param {string} namespaceId */
export function titleOf(namespaceId) {
  if (isHome(namespaceId)) return "Files";
  return nameOf(shareOf(namespaceId)?.path ?? "") || (drive.namespaces.get(namespaceId)?.name ?? "Shared folder");
}

/**
 * Where a namespace's path shows: in the drive, if that namespace is mounted there.
 * @type {(namespaceId: string, path: string) => Place}
 */
export function locate(namespaceId, path) {
  const mount = shareOf(namespaceId)?.path;
  return mount ? { namespaceId: drive.me.homeNamespaceId, path: join(mount, path) } : { namespaceId, path };
}

/** @type {(place: Place, focus?: string) => string} */
export const folderHref = ({ namespaceId, path }, focus) =>
  href("files", path, { ns: isHome(namespaceId) ? null : namespaceId, focus });

/**
 * Leads to the folder that holds it, with it selected.
 * @param {Place} place
 */
export const revealHref = (place) =>
  folderHref({ ...place, path: parentOf(place.path) }, nameOf(place.path) || undefined);

/** @param {Place} place */
export const describePlace = ({ namespaceId, path }) => join(titleOf(namespaceId), path).replaceAll("/", " / ");
