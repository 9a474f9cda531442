// The panel that explains a subscription or describes a cluster. The address's fragment says which.

import { get, poll } from "./api.js";
import { badge, byId, count, element, heldReplicas, link, queuePlace, row, say, stateBadge, timeOfDay, update } from "./view.js";

const dialog = byId("details");
const body = byId("details-body");

const pairs = (object, sign) =>
  Object.entries(object).map(([key, value]) => `${key}${sign}${value}`).join(", ") || "–";

const facts = (valueByName) =>
  element("dl", {}, ...Object.entries(valueByName).flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));

function table(headings, rows) {
  const head = element("thead", {}, element("tr", {}, ...headings.map((heading) => element("th", {}, heading))));
  return element("div", { className: "scroll" }, element("table", {}, head, element("tbody", {}, ...rows)));
}

const verdictRow = (cluster) =>
  row(
    link("Cluster", cluster.cluster),
    badge(cluster.verdict),
    [cluster.plugin, cluster.reason].filter(Boolean).join(": "),
    count(cluster.replicas),
    cluster.room === null ? "unlimited" : count(cluster.room),
    pairs(cluster.free, "\u00a0"),
    pairs(cluster.scores, "\u00a0"),
  );

function explanation({ subscription, summary, fixes, clusters, totalClusters, waits }) {
  const { decision, queue, priority } = subscription;
  const fixList = element("ol", { className: "fixes" }, ...fixes.map((fix) => element("li", {}, fix)));
  return [
    element("p", {}, stateBadge(subscription), " ", summary),
    ...waits.map(({ what, message }) => element("p", {}, badge(what), " ", message)),
    ...(fixes.length ? [element("h3", {}, "What would fix it"), fixList] : []),
    facts({
      Phase: decision?.phase ?? "–",
      Reason: decision?.reason ?? "–",
      Replicas: count(heldReplicas(decision)),
      Priority: priority ?? "–",
      Queue: queuePlace(queue),
      "Next retry": queue?.nextRetry ? timeOfDay(queue.nextRetry) : "–",
      Revision: decision ? `${decision.revision}, at ${timeOfDay(decision.time)}` : "–",
    }),
    element("h3", {}, `Clusters (${count(clusters.length)} of ${count(totalClusters)})`),
    table(["Cluster", "Verdict", "Why", "Holds", "Room", "Free", "Scores"], clusters.map(verdictRow)),
  ];
}

function amount(resource, baseUnits) {
  if (resource === "cpu") return count(baseUnits / 1000);
  return ["memory", "storage"].includes(resource) ? `${count(+(baseUnits / 2 ** 30).toFixed(2))}Gi` : count(baseUnits);
}

const resourceRow = ([name, { allocatable, reserved, foreign, free }]) =>
  row(name, ...[allocatable, reserved, foreign, free].map((baseUnits) => amount(name, baseUnits)));

function cordonState({ cordon, drainingSince }) {
  const state = drainingSince === null ? cordon && "cordoned" : `draining since ${timeOfDay(drainingSince)}`;
  return [state, cordon?.reason].filter(Boolean).join(": ") || "–";
}

const description = (cluster) => [
  facts({
    Ready: cluster.ready ? "yes" : cluster.silent ? "no: it is silent" : "no",
    Cordon: cordonState(cluster),
    Replicas: count(cluster.replicas) + (cluster.stranded ? ", all stranded" : ""),
    Nodes: cluster.nodes || "not reported",
    Labels: pairs(cluster.labels, "="),
    Taints: cluster.taints.join(", ") || "–",
  }),
  table(["Resource", "Allocatable", "Reserved", "Foreign", "Free"], Object.entries(cluster.resources).map(resourceRow)),
];

async function refresh(signal) {
  const { kind, name } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (!name) return dialog.close();
  say("details-title", name);
  if (!dialog.open) dialog.showModal();
  const path = name.split("/").map(encodeURIComponent).join("/");
  if (kind === "Cluster") update(body, description(await get(`clusters/${path}`, {}, signal)));
  else update(body, explanation(await get(`explain/${path}`, { kind }, signal)));
}

export function followDetails() {
  const restart = poll(1000, refresh, (error) => update(body, [element("p", {}, error.message)]));
  addEventListener("hashchange", () => {
    update(body, []);
    restart();
  });
  dialog.onclose = () => history.replaceState(null, "", location.pathname + location.search);
}
