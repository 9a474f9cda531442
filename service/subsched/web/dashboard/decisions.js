// The latest decisions. The list holds still while it is paused, pointed at or in focus, and says so.

import { byId, element, show } from "./dom.js";
import { badge, keyOf, quiet, subscriptionLink } from "./parts.js";
import { count, dateAndTime, outcome } from "./words.js";

const list = byId("decisions");
const pause = byId("pause");
let latest = [];
let isPointedAt = false;
let unseen = { count: 0, isExact: true };

const identity = (decision) => `${keyOf(decision)} ${decision.revision} ${decision.time}`;

const entry = (decision) =>
  element(
    "li",
    { "data-key": identity(decision) },
    badge(decision.isStranded ? "Stranded" : decision.phase),
    subscriptionLink(decision),
    quiet(dateAndTime(decision.time)),
    quiet(outcome(decision)),
  );

function draw() {
  const isHeld = list.hasChildNodes() && (isPointedAt || list.matches(":has(:focus-visible)"));
  if (pause.checked || isHeld) {
    show("paused", badge("Paused"), ` ${unseen.isExact ? "" : "at least "}${count(unseen.count)} new`);
  } else {
    unseen = { count: 0, isExact: true };
    show("paused");
    show("decisions", latest.map(entry));
  }
}

export function showDecisions(decisions) {
  const known = new Set(latest.map(identity));
  const added = decisions.filter((decision) => !known.has(identity(decision))).length;
  // The service keeps only the last few. If none of them is known, some may have gone by.
  unseen = { count: unseen.count + added, isExact: unseen.isExact && (added < decisions.length || !known.size) };
  latest = decisions;
  draw();
}

list.onpointerenter = list.onpointerleave = ({ type, pointerType }) => {
  isPointedAt = type === "pointerenter";
  pause.checked ||= pointerType === "touch"; // a finger does not stay, so it sets what can be seen and undone
  draw();
};
pause.onchange = draw;
list.addEventListener("focusin", draw);
list.addEventListener("focusout", () => setTimeout(draw));
