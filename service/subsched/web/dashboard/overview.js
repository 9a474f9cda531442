// The first view: is the fleet healthy, and what is short of what.

import { viewHash } from "./address.js";
import { allParts, get } from "./api.js";
import { showDecisions } from "./decisions.js";
import { byId, element, show } from "./dom.js";
import { showFlow } from "./flow.js";
import { showMap } from "./map.js";
import { anchor, badge, gauge, heading, nothing, paragraph, quiet, table } from "./parts.js";
import { instance } from "./status.js";
import { NONE, amount, count, counted, dateAndTime, plural, sum } from "./words.js";

const NOTABLE_LAG_EVENTS = 1000;

const are = (number, noun, state) => number > 0 && `${counted(number, noun)} ${number === 1 ? "is" : "are"} ${state}`;

/** Each has its tone, its text if it holds, and the view that shows more. */
function findings({
  clusters,
  phases,
  strandedReplicas,
  drains,
  orphaned,
  frozen,
  refused,
  lagEvents,
  checkpointProblem,
}) {
  const waiting = (phases.Partial ?? 0) + (phases.Unschedulable ?? 0);
  const refusal = ({ key, cause, time }) =>
    `An update of ${key} was refused${time ? ` on ${dateAndTime(time)}` : ""}: ${cause}`;
  return [
    ["bad", are(clusters.notReady, "cluster", "not ready"), viewHash("clusters", { state: "notReady" })],
    ["bad", are(strandedReplicas, "replica", "stranded"), viewHash("subscriptions", { state: "stranded" })],
    ["bad", are(clusters.overcommitted, "cluster", "overcommitted"), viewHash("clusters", { state: "overcommitted" })],
    ["bad", checkpointProblem && `The checkpoint cannot be written: ${checkpointProblem}`],
    ["bad", instance.fleet?.checkpointShared && "Another deployment writes its checkpoint under the same Redis keys"],
    ["warn", are(waiting, "subscription", "waiting"), viewHash("subscriptions", { state: "waiting" })],
    ["warn", are(drains.stuck, "drain", "stuck"), viewHash("moves")],
    ["warn", are(frozen, "subscription", "frozen, since a profile is not configured")],
    ["warn", are(orphaned, "placement", "orphaned: the subscription cannot be found")],
    ["warn", lagEvents >= NOTABLE_LAG_EVENTS && are(lagEvents, "event", "not read yet")],
    ["warn", instance.fleet?.configDiffers && "This standby has another configuration than the leader"],
    ...refused.map((one) => ["warn", refusal(one)]),
  ].filter(([, text]) => text);
}

function showHealth(overview) {
  const found = findings(overview);
  const { clusters, phases, moves, drains } = overview;
  const item = ([tone, text, href]) =>
    element("li", { class: tone, "data-key": href ?? text }, href ? anchor(href, text) : text);
  const figure = (number, noun, href) =>
    anchor(href, element("strong", {}, count(number)), quiet(plural(number, noun)));
  show("verdict", badge(found.length ? (found[0][0] === "bad" ? "Degraded" : "Needs attention") : "Healthy"));
  show(
    "health",
    element(
      "div",
      { class: "figures" },
      figure(clusters.total, "cluster", viewHash("clusters")),
      figure(sum(Object.values(phases)), "subscription", viewHash("subscriptions")),
      figure(moves.under_way + moves.waiting, "move", viewHash("moves")),
      figure(sum(Object.values(drains)), "drain", viewHash("moves")),
    ),
    found.length
      ? element("ul", { class: "findings" }, found.map(item))
      : nothing("Every cluster is ready, and nothing waits."),
  );
}

const isUnlimited = ({ allocatable, unlimitedClusters }) => !allocatable && unlimitedClusters > 0;

const ROOM_COLUMNS = {
  Resource: ({ name, allocatable, unlimitedClusters }) => [
    name,
    allocatable > 0 && unlimitedClusters > 0 && quiet(` (no limit on ${counted(unlimitedClusters, "cluster")})`),
  ],
  "In use": ({ allocatable, reserved, foreign }) => (allocatable ? gauge((reserved + foreign) / allocatable) : NONE),
  Allocatable: (room) => (isUnlimited(room) ? "unlimited" : amount(room.name, room.allocatable)),
  Free: (room) => (isUnlimited(room) ? NONE : amount(room.name, room.free)),
  Waiting: ({ name, waiting, free, unlimitedClusters }) =>
    waiting ? [amount(name, waiting), waiting > free && !unlimitedClusters && [" ", badge("Short")]] : NONE,
};

function showRoom({ resources }) {
  const rows = Object.entries(resources).map(([name, figures]) => ({ name, ...figures }));
  show("room", table(ROOM_COLUMNS, rows, ({ name }) => name) || nothing("No ready cluster reports its capacity."));
}

function showFirstSteps(overview) {
  const { clusters, phases } = overview;
  const lacking = [!clusters.total && "clusters", !sum(Object.values(phases)) && "subscriptions"].filter(Boolean);
  const fleet = instance.fleet && instance.fleet.name !== "default" ? ` --fleet ${instance.fleet.name}` : "";
  const target = (instance.embedded ? `--server ${new URL(".", location).href}` : "--kafka BROKERS") + fleet;
  const command = (text) => element("pre", {}, element("code", {}, text));
  byId("first-steps").hidden = !lacking.length;
  show(
    "first-steps",
    element("h2", {}, `This fleet has no ${lacking.join(" and no ")} yet`),
    paragraph(
      "A ManagedCluster says what room there is. A Subscription says what to run, and on which clusters it may.",
    ),
    heading("Send your own manifests"),
    command(`subsched apply -f FILE ${target}`),
    heading("Or try the sample fleet, from a clone of subsched"),
    command(`subsched apply -f examples/fleet ${target}`),
  );
  for (const card of document.querySelectorAll("#overview-view > :not(#first-steps)")) {
    card.hidden = lacking.length === 2 && !findings(overview).length;
  }
}

/** A decision stands when its cluster fails, so the map says which of the latest are stranded. */
async function latestDecisions(map, signal) {
  const [{ names, ready }, { items }] = await Promise.all([map, get("decisions/recent", {}, signal)]);
  const notReady = new Set(names.filter((_, index) => !ready[index]));
  return items.map((decision, index) => {
    const isLatest =
      index === items.findIndex((one) => one.kind === decision.kind && one.subscription === decision.subscription);
    return {
      ...decision,
      isLatest,
      isStranded: isLatest && decision.bindingClusters.some((name) => notReady.has(name)),
    };
  });
}

export function refreshOverview(signal) {
  const [overview, map, queues] = ["overview", "map", "queues"].map((path) => get(path, {}, signal));
  const decisions = latestDecisions(map, signal);
  return allParts(
    overview.then((answer) => [showFirstSteps, showHealth, showRoom].forEach((showPart) => showPart(answer))),
    map.then(showMap),
    decisions.then(showDecisions),
    Promise.all([queues, decisions, overview]).then((answers) => showFlow(...answers)),
  );
}
