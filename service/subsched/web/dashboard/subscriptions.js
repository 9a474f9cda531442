// The table of subscriptions. The service searches and pages, so the browser holds one page only.

import { filtersOf } from "./address.js";
import { get } from "./api.js";
import { byId } from "./dom.js";
import {
  badge,
  caution,
  cursor,
  cursorPager,
  emptiness,
  keyOf,
  quiet,
  showAnswer,
  subscriptionLink,
  table,
} from "./parts.js";
import { NONE, outcome, queuePlace, replicas } from "./words.js";

const PAGE_ITEMS = 20;
const FLAGS = ["waiting", "stranded", "moving"];

/** Stranded replicas leave the phase as it was, and must not look healthy. */
export function stateBadge({ decision, stranded, moving }) {
  if (Object.keys(stranded).length) return badge("Stranded");
  return badge(moving && decision.phase === "Scheduled" ? "Moving" : (decision?.phase ?? "Pending"));
}

export const COLUMNS = {
  Subscription: subscriptionLink,
  State: stateBadge,
  Replicas: replicas,
  Priority: ({ priority }) => priority ?? NONE,
  Queue: ({ orphaned, missingProfile, queue }) =>
    orphaned ? "orphaned" : missingProfile ? "frozen" : queuePlace(queue),
  "Where, or why not": ({ why, decision }) => quiet(why ?? outcome(decision)),
};

/** Only the leader has the present reasons. Without one, a standby still knows the placements. */
async function pageOf(query, signal) {
  try {
    return await get("subscriptions", { ...query, why: true }, signal);
  } catch (error) {
    if (error.status !== 503) throw error;
    const warning = `These are the reasons of the last decisions, and may be out of date: ${error.message}.`;
    return { ...(await get("subscriptions", query, signal)), warning };
  }
}

async function listing(signal) {
  const filters = filtersOf(byId("subscription-filters"));
  const { state, type, ...query } = filters;
  const byState = FLAGS.includes(state) ? { [state]: true } : { phase: state };
  const page = await pageOf({ ...query, ...byState, kind: type, limit: PAGE_ITEMS, after: cursor("after") }, signal);
  return [
    caution(page.warning),
    table(COLUMNS, page.items, keyOf),
    emptiness(page, filters, "There is no subscription yet. Send some with subsched apply -f FILE."),
    cursorPager(page, "after"),
  ];
}

export const refreshSubscriptions = (signal) => showAnswer("subscriptions", listing(signal));
