// Nodes, shards, the index and the other region, read again every few seconds.

import { get, isAbort, post, sleep, unless } from "../core/api.js";
import { fill, h, words } from "../core/dom.js";
import { bytes, count, duration, plural } from "../core/format.js";
import { keepPolling } from "../core/live.js";
import { badge, button, card, table } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { explain } from "../ui/states.js";

const EVERY_MS = 5000;

/** @typedef {import("../core/dom.js").Child} Child */

/** @type {Record<Wire.Health, Parameters<typeof badge>>} */
const HEALTH = { healthy: ["Healthy", "good"], degraded: ["Degraded", "warn"], unavailable: ["Unavailable", "bad"] };

/** @param {[label: string, value: Child, note?: Child][]} figures */
const stats = (figures) =>
  h(
    "dl",
    "stats",
    figures.map(([label, value, note]) => h("div", {}, h("dt", {}, label), h("dd", {}, value, h("small", {}, note)))),
  );

/** @param {string | null} id */
const nodeName = (id) => (id === null ? "None" : h("code", { title: id }, id));

/** @param {boolean} isUp */
const reach = (isUp) => (isUp ? badge("Reachable", "good") : badge("Unreachable", "bad"));

/** @param {Wire.Cluster} cluster */
function clusterCard({ health, nodes, control, shards }) {
  /** @param {Wire.Node} node */
  const nodeRow = ({ id, url, zone, up, leaving }) => [
    nodeName(id),
    words(url),
    words(zone ?? "None"),
    count(shards.filter((shard) => shard.leader === id).length),
    [up ? badge("Up", "good") : badge("Down", "bad"), leaving && badge("Leaving", "warn")],
  ];
  /** @param {Wire.Group} group */
  const groupRow = (group) => {
    const lags = group.replicas.flatMap(({ lag }) => lag ?? []);
    const lag = Math.max(0, ...lags);
    const name = h("strong", {}, group === control ? "Control" : `Shard ${group.id}`);
    const copies = `${lags.length} of ${group.replicas.length} up`;
    return [
      name,
      nodeName(group.leader),
      copies,
      group === control ? "" : count(group.namespaces),
      lag ? `${count(lag)} behind` : "None",
      badge(...HEALTH[group.health]),
    ];
  };
  return card(
    "Cluster",
    badge(...HEALTH[health]),
    table(["Node", "Address", "Zone", "Shards led", "State"], nodes.map(nodeRow)),
    table(["Group", "Leader", "Copies", "Namespaces", "Lag", "State"], [control, ...shards].map(groupRow)),
  );
}

/** @param {Wire.Index} index */
function indexCard({ engine, rebuilding, consumers, generations }) {
  const live = generations.filter((generation) => generation.live);
  const most = (/** @type {number[]} */ numbers) => Math.max(0, ...numbers);
  /** @param {Wire.Consumer} it */
  const row = (it) => {
    const busy = it.loading
      ? badge(`Loading ${count(it.loading)}`, "warn")
      : badge(it.lagEvents ? "Catching up" : "Up to date", it.lagEvents ? "warn" : "good");
    const lag = it.lagEvents ? `${plural(it.lagEvents, "event")}, ${duration(it.lagSeconds)}` : "None";
    return [
      h("strong", {}, it.consumer),
      nodeName(it.node),
      lag,
      it.error ? [badge("Failing", "bad"), h("small", {}, it.error)] : busy,
    ];
  };
  const text = h("p", {}, "Every file is read again. Search goes on working meanwhile.");
  const rebuild = button("Rebuild", () =>
    ask("Rebuild the index?", text, "Rebuild", () => post("/v1/admin/index/rebuild")),
  );
  const figures = stats([
    ["Engine", engine],
    ["Documents", count(most(live.map((it) => it.documents)))],
    ["Lag", duration(most(consumers.map((it) => it.lagSeconds)))],
    ["Could not be read", count(most(live.map((it) => it.deadLetters)))],
  ]);
  return card(
    "Index",
    rebuilding ? badge("Rebuilding", "warn") : rebuild,
    figures,
    table(["Consumer", "Node", "Lag", "State"], consumers.map(row)),
  );
}

/** @param {Wire.Regions} [regions] */
function regionsCard(regions) {
  if (!regions?.paired)
    return card(
      "Regions",
      badge("Not paired"),
      h("p", "hint", "No second region stands by to take over if this one is lost."),
    );
  const { name, epoch, answering, peer, witness, outbound, inbound, homeNamespaces, standbyNamespaces } = regions;
  /** @type {(label: string, lag?: Wire.Lag | null) => [string, Child, Child]} */
  const lagOf = (label, lag) => [label, lag ? duration(lag.seconds) : "Unknown", lag && bytes(lag.bytes)];
  const figures = stats([
    ["This region", words(name), `Epoch ${epoch}`],
    ["Home to", plural(homeNamespaces, "namespace"), `Standby for ${count(standbyNamespaces)}`],
    lagOf(`Not yet in ${peer.name}`, outbound),
    lagOf(`Not yet here from ${peer.name}`, inbound),
  ]);
  const rows = [[h("strong", {}, words(peer.name)), words(peer.url), reach(peer.reachable)]];
  if (witness) rows.push([h("strong", {}, "Witness"), words(witness.url), reach(witness.reachable)]);
  return card(
    "Regions",
    answering ? badge("Answering", "good") : badge("Not answering", "bad"),
    figures,
    table(["Partner", "Address", "State"], rows),
  );
}

/** @type {import("./page.js").Tab} */
export async function showHealth(body, signal) {
  /** @type {[title: string, read: () => Promise<HTMLElement>][]} */
  const parts = [
    ["Cluster", () => get("/v1/admin/cluster", {}, signal).then(clusterCard)],
    ["Index", () => get("/v1/admin/index", {}, signal).then(indexCard)],
    ["Regions", () => get("/v1/admin/regions", {}, signal).catch(unless("not_found")).then(regionsCard)],
  ];
  // Each by itself, since this page matters most when something does not answer.
  const slots = parts.map(([title, read]) => {
    const slot = h("div", {}, card(title, null, h("p", "hint", "Reading…")));
    keepPolling(signal, async (round) => {
      const fresh = await read().catch((error) =>
        isAbort(error) ? Promise.reject(error) : card(title, null, h("p", "problem", explain(error))),
      );
      if (!slot.firstChild?.isEqualNode(fresh)) fill(slot, fresh);
      await sleep(EVERY_MS, round.signal);
    });
    return slot;
  });
  fill(body, slots);
}
