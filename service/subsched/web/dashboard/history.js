// What happened: each change of a placement with its cause, newest first.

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
  link,
  nothing,
  quiet,
  showAnswer,
  subscriptionLink,
  table,
} from "./parts.js";
import { dateAndTime, firstFew } from "./words.js";

const PAGE_ITEMS = 20;

function change({ cluster, before, after }) {
  if (before || after) return `${cluster} ${before ?? 0} → ${after ?? 0}`;
  return `${cluster} ${after === null ? "unbound" : "bound"}`;
}

const COLUMNS = {
  Time: ({ time }) => dateAndTime(time),
  Subscription: subscriptionLink,
  Cause: ({ cause }) => [cause.what, " ", cause.cluster && link("Cluster", cause.cluster), quiet(cause.subscription)],
  Phase: ({ phase }) => badge(phase),
  Replicas: ({ clusters }) => quiet(firstFew(clusters.map(change))),
};

async function listing(signal) {
  const filters = filtersOf(byId("history-filters"));
  const page = await get("history", { ...filters, limit: PAGE_ITEMS, after: cursor("after") }, signal);
  return [
    caution(page.warning),
    table(COLUMNS, page.items, (entry) => `${keyOf(entry)} ${entry.revision} ${entry.time} ${entry.part}`),
    page.next === null && emptiness(page, filters, "No placement has changed yet."),
    page.next !== null &&
      !page.items.length &&
      nothing("Nothing in this stretch of time. The next page goes further back."),
    cursorPager(page, "after"),
  ];
}

export const refreshHistory = (signal) => showAnswer("history", listing(signal));
