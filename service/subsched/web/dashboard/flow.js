// The three queues and the scheduled, with subscriptions sliding from one to the next.

import { byId, element, show, update } from "./dom.js";
import { keyOf, quiet, subscriptionLink } from "./parts.js";
import { count, counted, sum } from "./words.js";

const CHIPS = 4;
const QUEUES = ["active", "backoff", "unschedulable"];
const stillness = matchMedia("(prefers-reduced-motion: reduce)");
let before = null;

const chip = (one, note) => element("li", { "data-key": keyOf(one) }, subscriptionLink(one), quiet(note));

function waitingChip(waiting, now) {
  const { queue } = waiting;
  if (queue.nextRetry === null) return chip(waiting, counted(queue.attempts, "attempt"));
  return chip(waiting, `try ${queue.attempts + 1} in ${Math.max(0, Math.ceil(queue.nextRetry - now))} s`);
}

function fill(stage, total, chips) {
  update(byId(stage).querySelector("strong"), count(total));
  update(byId(stage).querySelector("ul"), chips.slice(0, CHIPS));
}

const chipsShown = () => [...document.querySelectorAll(".stage li")];

/** Slides each chip from where it was. One that is new to the page came through activeQ. */
function slide(boxByKey) {
  const entrance = byId("active").querySelector("ul").getBoundingClientRect();
  for (const node of chipsShown()) {
    const from = boxByKey.get(node.dataset.key) ?? entrance;
    const to = node.getBoundingClientRect();
    const translate = [`${from.x - to.x}px ${from.y - to.y}px`, "0 0"];
    node.animate({ translate, opacity: [from === entrance ? 0 : 1, 1] }, { duration: 450, easing: "ease-out" });
  }
}

function showTraffic(queues) {
  const since = before ?? queues;
  const total = (counts) => sum(Object.values(counts));
  const tried = total(queues.attempts) - total(since.attempts);
  const placed = (queues.attempts.scheduled ?? 0) - (since.attempts.scheduled ?? 0);
  const flowing = {
    "to-scheduled": placed > 0,
    "to-backoff": tried > placed,
    "to-active": tried > placed && since.backoff.depth > 0,
    "to-pool": queues.unschedulable.depth > since.unschedulable.depth,
  };
  for (const [id, on] of Object.entries(flowing)) byId(id).classList.toggle("flowing", on);
  const perSecond = tried > 0 ? Math.ceil(tried / (queues.time - since.time)) : 0;
  show("rate", `${count(total(queues.attempts))} attempts, ${count(perSecond)} a second`);
  before = queues;
}

export function showFlow(queues, decisions, { strandedReplicas }) {
  const boxByKey = new Map(chipsShown().map((node) => [node.dataset.key, node.getBoundingClientRect()]));
  for (const name of QUEUES) {
    fill(
      name,
      queues[name].depth,
      queues[name].sample.map((waiting) => waitingChip(waiting, queues.time)),
    );
  }
  const placed = decisions.filter(
    ({ phase, isLatest, isStranded }) => phase === "Scheduled" && isLatest && !isStranded,
  );
  show("scheduled-note", strandedReplicas ? `${counted(strandedReplicas, "replica")} stranded` : "placed in full");
  byId("scheduled-note").classList.toggle("Stranded", strandedReplicas > 0);
  fill(
    "scheduled",
    queues.phases.Scheduled ?? 0,
    placed.map((decision) => chip(decision, `revision ${decision.revision}`)),
  );
  if (before && !stillness.matches) slide(boxByKey);
  showTraffic(queues);
}
