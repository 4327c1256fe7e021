// Follows every namespace's feed on one long poll, and tells the pages.

import { get, hasCode, isAbort, post, Problem, sleep } from "./api.js";
import { drive, driveEvents, refreshDrive } from "./drive.js";

/** Short enough for any proxy. It is also how long an invitation may take to show. */
export const WAIT_SECONDS = 25;
const WAIT_CURSORS = 1000;

/** Lets a burst of changes arrive together. */
const PAUSE_MS = 150;
const LONGEST_BACKOFF_MS = 10_000;

/**
 * Gets null when changes were missed, and all must be read again.
 * @typedef {(changes: Wire.Change[] | null) => unknown} Listener
 */

/** @type {Set<Listener>} */
const listeners = new Set();

/**
 * @param {AbortSignal} signal
 * @param {Listener} listener
 */
export function onChanges(signal, listener) {
  if (signal.aborted) return;
  listeners.add(listener);
  signal.addEventListener("abort", () => listeners.delete(listener));
}

/** @param {Wire.Change[] | null} changes */
const announce = (changes) => [...listeners].forEach((listener) => listener(changes));

/** No poll begins before it has resolved. */
let gate = Promise.resolve();

/**
 * Stops all polls before the session ends, which would refuse them. They go on if it fails to.
 * @param {() => Promise<unknown>} end
 */
export function endPollsWith(end) {
  document.dispatchEvent(new Event("endpolls"));
  const ended = end();
  gate = new Promise((resolve) => void ended.catch(() => resolve()));
  return ended;
}

/**
 * Runs a long poll again and again, until `signal` ends it. A hidden tab holds none, since a
 * browser has only six HTTP/1 connections to a host for all of its tabs.
 * @param {AbortSignal} signal
 * @param {(round: AbortController) => Promise<void>} poll
 * @param {(problem: Problem | null) => void} [report]
 */
export async function keepPolling(signal, poll, report) {
  for (let failures = 0; ;) {
    await gate;
    if (signal.aborted) return;
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
      continue;
    }
    const round = new AbortController();
    signal.addEventListener("abort", () => round.abort(), { signal: round.signal });
    for (const type of ["visibilitychange", "endpolls"])
      document.addEventListener(type, () => round.abort(), { signal: round.signal });
    try {
      await poll(round);
      failures = 0;
    } catch (error) {
      if (error instanceof Problem) {
        // One failure may be a proxy's time-out, or a change of leader.
        if (++failures > 1) report?.(error);
      } else if (!isAbort(error)) throw error;
    }
    round.abort();
    await sleep(Math.min(LONGEST_BACKOFF_MS, PAUSE_MS * 3 ** failures));
  }
}

/** @param {Wire.Namespace} namespace */
async function catchUp(namespace) {
  /** @type {Wire.Changes | undefined} */
  let page;
  try {
    page = await get("/v1/changes", { cursor: namespace.cursor, limit: 5000 });
  } catch (error) {
    if (!hasCode(error, "cursor_expired", "cursor_diverged", "not_found")) throw error;
  }
  if (!page || page.snapshotUrl) {
    drive.namespaces.delete(namespace.namespaceId);
    await refreshDrive();
    return announce(null);
  }
  if (page.changes.some(movesMount)) await refreshDrive();
  namespace.cursor = page.nextCursor;
  announce(page.changes);
}

/** @param {Wire.Change} change */
const movesMount = ({ entry, operation }) =>
  entry.kind === "mount" ||
  (entry.kind === "folder" && drive.shares.length > 0 && !["create", "album"].includes(operation));

/**
 * Call it once the drive has been read.
 * @param {(problem: Problem | null) => void} report hears whether the server can be reached
 */
export function followChanges(report) {
  let isStale = false;
  /** @param {AbortController} round */
  const poll = async (round) => {
    if (isStale) await refreshDrive();
    report(null);
    isStale = true;
    const known = drive.namespaces;
    const restartIfGrown = () => [...drive.namespaces.keys()].some((id) => !known.has(id)) && round.abort();
    driveEvents.addEventListener("read", restartIfGrown, { signal: round.signal });
    const cursors = [...known.values()].slice(0, WAIT_CURSORS).map((it) => it.cursor);
    /** @type {{namespaceIds: string[]}} */
    const { namespaceIds } = await post("/v1/changes/wait", { cursors, wait: WAIT_SECONDS }, round.signal);
    for (const id of namespaceIds) await catchUp(/** @type {Wire.Namespace} */ (known.get(id)));
    isStale = namespaceIds.length === 0;
  };
  keepPolling(new AbortController().signal, poll, report);
}

/**
 * Runs work one at a time. Calls that come meanwhile make one more run.
 * @param {() => Promise<unknown>} work
 */
export function inTurn(work) {
  let [isRunning, isWanted] = [false, false];
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isWanted) {
        isWanted = false;
        await work();
      }
    } finally {
      isRunning = false;
    }
  };
}
