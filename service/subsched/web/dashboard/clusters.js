// The table of clusters.

import { filtersOf } from "./address.js";
import { get } from "./api.js";
import { byId } from "./dom.js";
import { badge, cursor, cursorPager, emptiness, gauge, link, quiet, showAnswer, table } from "./parts.js";
import { NONE, count, pairs } from "./words.js";

const PAGE_ITEMS = 20;

export function clusterBadges({ ready, silent, cordon, drainingSince, excess }) {
  const states = [
    !ready && (silent ? "Silent" : "Not ready"),
    Object.keys(excess).length > 0 && "Overcommitted",
    drainingSince === null ? cordon && "Cordoned" : "Draining",
  ].filter(Boolean);
  return (states.length ? states : ["Ready"]).map((state) => [badge(state), " "]);
}

export const shareInUse = ({ allocatable, reserved, foreign }) => (reserved + foreign) / allocatable;

export function fullest({ resources }) {
  const used = Object.entries(resources).filter(([, room]) => shareInUse(room) > 0);
  return used.toSorted(([, one], [, other]) => shareInUse(other) - shareInUse(one))[0]?.[0] ?? NONE;
}

const COLUMNS = {
  Cluster: ({ name }) => link("Cluster", name),
  State: clusterBadges,
  Load: ({ load }) => gauge(load),
  Fullest: fullest,
  Replicas: ({ replicas, stranded }) => count(replicas) + (stranded ? " stranded" : ""),
  Nodes: ({ nodes }) => (nodes ? count(nodes) : NONE),
  Labels: ({ labels }) => quiet(pairs(labels, "=")),
};

async function listing(signal) {
  const filters = filtersOf(byId("cluster-filters"));
  const page = await get("clusters", { ...filters, limit: PAGE_ITEMS, after: cursor("after") }, signal);
  return [
    table(COLUMNS, page.items, ({ name }) => name),
    emptiness(page, filters, "There is no cluster yet. Send a ManagedCluster with subsched apply -f FILE."),
    cursorPager(page, "after"),
  ];
}

export const refreshClusters = (signal) => showAnswer("clusters", listing(signal));
