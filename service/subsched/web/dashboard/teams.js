// Each team against its quota, with a row for each resource. A team is a namespace.

import { filtersOf, viewHash } from "./address.js";
import { get } from "./api.js";
import { byId } from "./dom.js";
import { anchor, cursor, cursorPager, emptiness, gauge, quiet, showAnswer, table } from "./parts.js";
import { NONE, amount, count } from "./words.js";

const PAGE_ITEMS = 10;

function teamCell({ namespace, waiting, hasQuota }) {
  const subscriptions = (state) => viewHash("subscriptions", { namespace, state });
  return [
    anchor(subscriptions(), namespace),
    !hasQuota && quiet(" no quota"),
    waiting > 0 && [quiet(" · "), anchor(subscriptions("waiting"), `${count(waiting)} waiting`)],
  ];
}

const COLUMNS = {
  Team: ({ team, isFirst }) => isFirst && teamCell(team),
  Resource: ({ name }) => name,
  Used: ({ name, used }) => amount(name, used),
  Guaranteed: ({ name, guaranteed }) => amount(name, guaranteed),
  Borrowed: ({ name, borrowed }) => amount(name, borrowed || null),
  Cap: ({ name, cap }) => amount(name, cap),
  "Of its cap": ({ used, cap }) => (cap ? gauge(used / cap) : NONE),
  Waiting: ({ name, waiting }) => amount(name, waiting || null),
};

function rowsOf(team) {
  const resources = Object.entries(team.resources);
  if (!resources.length) resources.push([NONE, { used: 0, guaranteed: null, cap: null }]);
  return resources.map(([name, figures], index) => ({ team, name, isFirst: !index, ...figures }));
}

async function listing(signal) {
  const filters = filtersOf(byId("team-filters"));
  const page = await get("quotas", { ...filters, limit: PAGE_ITEMS, after: cursor("after") }, signal);
  return [
    table(COLUMNS, page.items.flatMap(rowsOf), ({ team, name }) => `${team.namespace}/${name}`),
    emptiness(page, filters, "No namespace holds anything yet. A FleetQuota gives one a guarantee or a cap."),
    cursorPager(page, "after"),
  ];
}

export const refreshTeams = (signal) => showAnswer("teams", listing(signal));
