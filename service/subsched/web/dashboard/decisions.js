// The latest decisions. The list holds still while it is paused, pointed at or in focus.

import { badge, byId, element, link, outcome, quiet, timeOfDay, update } from "./view.js";

const list = byId("decisions");

const entry = (decision) =>
  element(
    "li",
    {},
    quiet(timeOfDay(decision.time)),
    badge(decision.phase),
    link(decision.kind, decision.subscription),
    quiet(outcome(decision)),
  );

export function showDecisions(decisions) {
  const inUse = list.hasChildNodes() && list.matches(":hover, :has(:focus-visible)");
  if (!byId("pause").checked && !inUse) update(list, decisions.map(entry));
}
