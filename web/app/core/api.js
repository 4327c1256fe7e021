// Requests. Each failure is a `Problem` whose message is fit to show.

const RETRIES = 3;
const LONGEST_RETRY_SECONDS = 3;

/** The server takes a write with the session's cookie only if it has this. */
export const PROOF = { "Tidemark-Web": "1" };

/** The server's URL with no slash at its end. A proxy may have put it below a path. */
export const SERVER = new URL("../../..", import.meta.url).href.slice(0, -1);

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */
/** @typedef {{body?: unknown, signal?: AbortSignal, headers?: Record<string, string>}} Options */

export class Problem extends Error {
  /**
   * @param {string} code
   * @param {string} detail
   * @param {number} [status] 0 if no reply came
   */
  constructor(code, detail, status = 0) {
    super(detail.replace(/^\p{Ll}/u, (first) => first.toUpperCase()).replace(/[^.?!]$/, "$&."));
    this.code = code;
    this.status = status;
  }

  /**
   * From a refusal, which may be a proxy's page.
   * @param {number} status
   * @param {string} text
   */
  static of(status, text) {
    try {
      const { code, detail } = JSON.parse(text);
      return new Problem(code, detail, status);
    } catch {
      return new Problem("gateway", `the server, or a proxy before it, answered ${status}`, status);
    }
  }

  static offline() {
    return new Problem("offline", "the server cannot be reached; check your connection");
  }

  /** Whether the same request may work later. */
  get isPassing() {
    return [0, 408, 429, 502, 503, 504].includes(this.status);
  }
}

/** @param {unknown} error */
export const isAbort = (error) => error instanceof DOMException && error.name === "AbortError";

/** @type {(error: unknown, ...codes: string[]) => boolean} */
export const hasCode = (error, ...codes) => error instanceof Problem && codes.includes(error.code);

/**
 * For `catch`: takes these refusals for an answer of `undefined`.
 * @param {string[]} codes
 */
export function unless(...codes) {
  return (/** @type {unknown} */ error) => {
    if (!hasCode(error, ...codes)) throw error;
    return undefined;
  };
}

/**
 * @param {string} path
 * @param {Query} [query]
 */
export function url(path, query = {}) {
  const pairs = Object.entries(query).filter(([, value]) => value != null);
  const text = new URLSearchParams(pairs.map(([name, value]) => [name, `${value}`])).toString();
  return text ? `${path}${path.includes("?") ? "&" : "?"}${text}` : path;
}

/**
 * @param {number} ms
 * @param {AbortSignal} [signal]
 * @returns {Promise<void>}
 */
export function sleep(ms, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const stop = () => reject(signal?.reason);
    signal?.addEventListener("abort", stop, { once: true });
    setTimeout(() => {
      signal?.removeEventListener("abort", stop);
      resolve();
    }, ms);
  });
}

/** @type {(signal?: AbortSignal) => (error: unknown) => never} */
const cutOff = (signal) => (error) => {
  throw signal?.aborted ? error : Problem.offline();
};

/**
 * Gives a successful reply. It tries again for a few seconds where nothing was done.
 * @param {string} method
 * @param {string} target
 * @param {Options} [options]
 */
export async function send(method, target, { body, signal, headers } = {}) {
  for (let attempt = 0; ; attempt++) {
    const init = { method, signal, headers: { ...PROOF, ...headers }, body: JSON.stringify(body) };
    const reply = await fetch(SERVER + target, { ...init, redirect: "manual" }).catch(cutOff(signal));
    if (reply.ok) return reply;
    if (reply.type === "opaqueredirect") {
      throw new Problem("wrong_region", "another region serves this now; open Tidemark at its address", 307);
    }
    const problem = Problem.of(reply.status, await reply.text().catch(cutOff(signal)));
    if (problem.code === "unauthorized" && target !== "/v1/session") dispatchEvent(new Event("signedout"));
    const seconds = Number(reply.headers.get("Retry-After") ?? Infinity);
    if (attempt === RETRIES || seconds > LONGEST_RETRY_SECONDS || problem.code === "outcome_unknown") throw problem;
    await sleep(seconds * 1000, signal);
  }
}

/** @type {(method: string, target: string, options?: Options) => Promise<any>} */
export async function call(method, target, options = {}) {
  const text = await (await send(method, target, options)).text().catch(cutOff(options.signal));
  return text ? JSON.parse(text) : null;
}

/** @type {Map<string, Promise<any>>} */
const ahead = new Map();

/** @type {(path: string, query?: Query, signal?: AbortSignal) => Promise<any>} */
export function get(path, query, signal) {
  const target = url(path, query);
  const reply = ahead.get(target) ?? call("GET", target, { signal });
  ahead.delete(target);
  return reply;
}

/**
 * Begins a request for the next `get` of the same, whose code may not have been loaded yet.
 * @param {string} target
 */
export const askAhead = (target) => ahead.set(target, get(target));

/** @type {(path: string, body?: unknown, signal?: AbortSignal) => Promise<any>} */
export const post = (path, body, signal) => call("POST", path, { body, signal });

/** @type {(path: string, body: unknown) => Promise<any>} */
export const put = (path, body) => call("PUT", path, { body });

/** @param {string} path */
export const del = (path) => call("DELETE", path);

/**
 * The pages of a list: a short one to show at once, and then long ones.
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<any>}
 */
export async function* pages(path, signal) {
  let page;
  do {
    /** @type {{nextPage?: string}} */
    const reply = await get(path, { page, limit: page ? 5000 : 1000 }, signal);
    yield reply;
    page = reply.nextPage;
  } while (page);
}

/** @type {(path: string, field: string, signal?: AbortSignal) => Promise<any[]>} */
export async function all(path, field, signal) {
  const lists = [];
  for await (const page of pages(path, signal)) lists.push(page[field]);
  return lists.flat();
}

/** @param {string} text */
export const base64 = (text) => btoa(String.fromCharCode(...new TextEncoder().encode(text)));

/** For `idempotencyKey`. `randomUUID` would need TLS. */
export const freshKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * @template T
 * @param {T[]} items
 * @param {number} size
 */
export const batches = (items, size) =>
  Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size));
