// The panel's content for a cluster: its room, what it runs, and its nodes.

import { viewHash } from "./address.js";
import { get } from "./api.js";
import { clusterBadges, fullest, shareInUse } from "./clusters.js";
import { element } from "./dom.js";
import { anchor, badge, cursor, cursorPager, facts, gauge, heading, keyOf, nothing, quiet, table } from "./parts.js";
import { COLUMNS } from "./subscriptions.js";
import { NONE, amount, count, dateAndTime, pairs, replicasOn } from "./words.js";

const PAGE_ITEMS = 10;

const roomColumns = (excess) => ({
  Resource: ({ name }) => name,
  "In use": (room) => (room.allocatable ? gauge(shareInUse(room)) : NONE),
  Allocatable: ({ name, allocatable }) => amount(name, allocatable),
  Reserved: ({ name, reserved }) => amount(name, reserved),
  Foreign: ({ name, foreign }) => amount(name, foreign),
  Free: ({ name, free }) => [
    amount(name, free),
    Object.hasOwn(excess, name) && ` (${amount(name, excess[name])} over)`,
  ],
});

const runningColumns = (cluster) => ({
  Subscription: COLUMNS.Subscription,
  State: COLUMNS.State,
  Here: ({ decision }) => (decision ? count(replicasOn(decision, decision.bindingClusters.indexOf(cluster))) : NONE),
  "In all": COLUMNS.Replicas,
  Priority: COLUMNS.Priority,
});

const NODE_COLUMNS = {
  Node: ({ name, unschedulable }) => [name, unschedulable && [" ", badge("Cordoned")]],
  Load: ({ load }) => gauge(load),
  Fullest: fullest,
  Replicas: ({ replicas }) => count(replicas),
  Labels: ({ labels }) => quiet(pairs(labels, "=")),
  Taints: ({ taints }) => taints.join(", ") || NONE,
};

function cordonState({ cordon, drainingSince }) {
  const state = drainingSince === null ? cordon && "cordoned" : `draining since ${dateAndTime(drainingSince)}`;
  return [state, cordon?.reason].filter(Boolean).join(": ") || NONE;
}

const part = (title, ...content) =>
  element("section", { "aria-label": title, "data-key": title }, heading(title), content);

export async function description(path, name, signal) {
  const page = (listing, parameter) =>
    get(listing, { cluster: name, limit: PAGE_ITEMS, after: cursor(parameter) }, signal);
  const [cluster, running, nodes] = await Promise.all([
    get(`clusters/${path}`, {}, signal),
    page("subscriptions", "runs"),
    page("nodes", "nodes"),
  ]);
  const resources = Object.entries(cluster.resources).map(([resource, room]) => ({ name: resource, ...room }));
  return [
    facts({
      State: clusterBadges(cluster),
      Cordon: cordonState(cluster),
      Replicas: count(cluster.replicas) + (cluster.stranded ? ", all stranded" : ""),
      Labels: pairs(cluster.labels, "="),
      Taints: cluster.taints.join(", ") || NONE,
      History: anchor(viewHash("history", { cluster: name }), "What happened here"),
    }),
    part(
      "Room",
      table(roomColumns(cluster.excess), resources, (room) => room.name) || nothing("It reports no limits."),
    ),
    part(
      "What it runs",
      running.total
        ? [table(runningColumns(name), running.items, keyOf), cursorPager(running, "runs")]
        : nothing("Nothing."),
    ),
    nodes.total > 0 &&
      part(
        "Nodes",
        table(NODE_COLUMNS, nodes.items, (node) => node.name),
        cursorPager(nodes, "nodes"),
      ),
  ];
}
