// What is moving: each drain with its progress, what cannot leave, and the steps that are under way.

import { allParts, get } from "./api.js";
import { element } from "./dom.js";
import {
  badge,
  bar,
  cursor,
  cursorPager,
  heading,
  keyOf,
  link,
  nothing,
  paragraph,
  quiet,
  showAnswer,
} from "./parts.js";
import { skipPager, skipped, subscriptionLink, table } from "./parts.js";
import { NONE, count, counted, dateAndTime, firstFew, outcome, replicas } from "./words.js";

const PAGE_ITEMS = 10;
const WORD_BY_STATE = { moving: "Moving", stuck: "Stuck", empty: "Empty" };

function progress({ replicas: left, replicasAtStart: start }) {
  const text = `${count(start - left)} of ${counted(start, "replica")} moved`;
  return element("span", { class: "gauge" }, bar(start ? 1 - left / start : 1), text);
}

const DRAIN_COLUMNS = {
  Cluster: ({ cluster }) => link("Cluster", cluster),
  State: ({ state }) => badge(WORD_BY_STATE[state]),
  Progress: progress,
  Since: ({ since }) => dateAndTime(since),
  Reason: ({ reason }) => reason || NONE,
};

const STUCK_COLUMNS = {
  Subscription: subscriptionLink,
  "Left on": (one) => firstFew(Object.entries(one.replicas).map(([cluster, left]) => `${cluster} ×${left}`)),
  Why: ({ wait }) => quiet(wait?.message),
};

const STEP_COLUMNS = {
  Subscription: subscriptionLink,
  Cause: ({ moving }) => moving,
  Replicas: replicas,
  Where: ({ decision }) => outcome(decision),
  "Waits for": ({ why }) => quiet(why),
};

async function drains(signal) {
  const report = await get("drains", { limit: PAGE_ITEMS }, signal);
  if (!report.progress.length) return nothing("No cluster is draining. Start a drain with subsched drain CLUSTER.");
  const { moving, waiting, stuck, leftovers } = report;
  const first = skipped("drains");
  return [
    paragraph(
      `Of the subscriptions that are left: ${count(moving)} moving, ${count(waiting)} waiting for a turn, ${count(stuck)} stuck.`,
    ),
    table(DRAIN_COLUMNS, report.progress.slice(first, first + PAGE_ITEMS), ({ cluster }) => cluster),
    skipPager(report.progress.length, PAGE_ITEMS, "drains"),
    stuck > 0 && heading(`What cannot leave${stuck > leftovers.length ? `: the first ${leftovers.length}` : ""}`),
    table(STUCK_COLUMNS, leftovers, keyOf),
  ];
}

async function steps(signal) {
  const page = await get(
    "subscriptions",
    { moving: true, why: true, limit: PAGE_ITEMS, after: cursor("after") },
    signal,
  );
  if (!page.total) return nothing("No step is under way.");
  return [table(STEP_COLUMNS, page.items, keyOf), cursorPager(page, "after")];
}

export const refreshMoves = (signal) =>
  allParts(showAnswer("drains", drains(signal)), showAnswer("steps", steps(signal)));
