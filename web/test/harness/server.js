// The real binary on a folder and a port of its own, and its REST API as another device sees it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

/** Only a hang should reach this, even on a busy machine. */
export const PATIENCE_MS = Number(process.env.TIDEMARK_PATIENCE_MS ?? 60_000);

const BINARY = process.env.TIDEMARK_BINARY ?? fileURLToPath(new URL("../../../target/debug/tidemark", import.meta.url));

/** Tries until the probe neither throws nor gives something false. */
export async function until(what, probe) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(25)) {
    try {
      const value = await probe();
      assert(value, `gave up waiting for ${what}`);
      return value;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Waits for a value to become equal to another. */
export const eventually = (probe, expected) => until("", async () => (assert.deepEqual(await probe(), expected), true));

export class Account {
  static async of(url, token) {
    const account = Object.assign(new Account(), { url, token });
    const me = await account.call("GET", "/v1/me");
    return Object.assign(account, { name: me.name, home: `/v1/namespaces/${me.homeNamespaceId}` });
  }

  fetch(method, route, body) {
    return fetch(this.url + route, { method, body, headers: { Authorization: `Bearer ${this.token}` } });
  }

  async call(method, route, body) {
    const reply = await this.fetch(
      method,
      route,
      typeof body === "string" || Buffer.isBuffer(body) ? body : JSON.stringify(body),
    );
    const text = await reply.text();
    assert(reply.ok, `${method} ${route}: ${text}`);
    return text ? JSON.parse(text) : null;
  }

  route(kind, path) {
    return `${this.home}/${kind}/${path.split("/").map(encodeURIComponent).join("/")}`;
  }

  put(path, content = "", options = { onConflict: "replace" }) {
    return this.call("PUT", `${this.route("content", path)}?${new URLSearchParams(options)}`, content);
  }

  commit(...ops) {
    return this.call("POST", `${this.home}/commit`, { ops });
  }

  /** Null if there is no such file. */
  async read(path) {
    const reply = await this.fetch("GET", this.route("content", path));
    return reply.ok ? Buffer.from(await reply.arrayBuffer()) : null;
  }

  async text(path) {
    return (await this.read(path))?.toString() ?? null;
  }

  entry(path) {
    return this.call("GET", this.route("entries", path));
  }

  async names(path = "") {
    return (await this.entry(path)).children.map((child) => child.name);
  }

  async link(path, options = {}) {
    return (await this.call("POST", `/v1/files/${(await this.entry(path)).fileId}/links`, options)).url;
  }

  /** Waits until the timeline has so many. */
  photos(count) {
    return eventually(async () => (await this.call("GET", "/v1/photos/clusters")).photosCount, count);
  }
}

/** A second region has the token of the first. */
export async function startServer(settings = {}, adminToken = undefined) {
  const folder = await mkdtemp(join(tmpdir(), "tidemark-web-"));
  const data = join(folder, "data");
  const child = spawn(BINARY, ["serve", "--data", data, "--listen", "127.0.0.1:0"], {
    env: { HOME: folder, ...settings },
  });
  process.once("exit", () => child.kill("SIGKILL"));
  const server = { folder, output: "" };
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (server.output += text));
  await once(child, "spawn");
  const read = async (name) => (await readFile(join(data, name), "utf8")).trim();
  await until("the server", () => child.exitCode !== null || read("url"));
  assert.equal(child.exitCode, null, server.output);
  server.url = await read("url");
  server.admin = await Account.of(server.url, adminToken ?? (await read("admin.token")));
  server.addAccount = async (name, more) => {
    const { token } = await server.admin.call("POST", "/v1/admin/users", { name, ...more });
    return Account.of(server.url, token);
  };
  server.stop = async () => {
    if (child.kill("SIGKILL")) await once(child, "exit");
    await rm(folder, { recursive: true, force: true });
  };
  return server;
}
