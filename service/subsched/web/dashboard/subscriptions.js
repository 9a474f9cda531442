// The table of subscriptions. The service searches and pages, so the browser holds one page only.

import { get, poll } from "./api.js";
import { byId, count, heldReplicas, link, outcome, queuePlace, quiet, row, say, stateBadge, update } from "./view.js";

const PAGE_ITEMS = 15;
const TYPING_PAUSE_MS = 200;
const filters = byId("filters");
let cursors = []; // one for each page that was passed
let next = null;

const entry = ({ kind, subscription, decision, priority, queue, orphaned, stranded }) =>
  row(
    link(kind, subscription),
    stateBadge({ decision, stranded }),
    count(heldReplicas(decision)),
    priority ?? "–",
    orphaned ? "orphaned" : queuePlace(queue),
    quiet(outcome(decision)),
  );

async function refresh(signal) {
  const query = { ...Object.fromEntries(new FormData(filters)), limit: PAGE_ITEMS, after: cursors.at(-1) };
  const page = await get("subscriptions", query, signal);
  update(byId("subscriptions"), page.items.map(entry));
  next = page.next;
  byId("next").disabled = next === null;
  byId("previous").disabled = !cursors.length;
  say("found", `${count(page.total)} found, page ${count(cursors.length + 1)}`);
}

export function followSubscriptions() {
  const restart = poll(2000, refresh, (error) => say("found", error.message));
  let typing;
  function turnTo(passed) {
    cursors = passed;
    byId("next").disabled = true;
    restart();
  }
  filters.onsubmit = (event) => event.preventDefault();
  filters.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(turnTo, TYPING_PAUSE_MS, []);
  };
  byId("next").onclick = () => turnTo([...cursors, next]);
  byId("previous").onclick = () => turnTo(cursors.slice(0, -1));
}
