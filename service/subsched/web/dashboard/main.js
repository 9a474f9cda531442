// Starts the views, and shows how the service is doing.

import { Refused, get, poll, session } from "./api.js";
import { showDecisions } from "./decisions.js";
import { followDetails } from "./details.js";
import { showFlow } from "./flow.js";
import { showMap } from "./map.js";
import { followSubscriptions } from "./subscriptions.js";
import { byId, element, say, update } from "./view.js";

function showStatus({ fleets, instance, embedded }) {
  const fleet = fleets.find(({ name }) => name === session.fleet) ?? fleets[0];
  update(byId("fleet"), fleets.map(({ name }) => element("option", { defaultSelected: name === fleet.name }, name)));
  Object.assign(byId("role"), { className: `badge ${fleet.role}`, textContent: fleet.role, hidden: false });
  say("instance", embedded ? "embedded: nothing is kept" : instance);
  return fleet;
}

function showError(error) {
  if (error instanceof Refused && error.status === 401) {
    document.querySelector("main").hidden = true;
    byId("sign-in").hidden = false;
    say("notice", sessionStorage.getItem("token") ? "That token was refused." : "");
  } else say("notice", error instanceof Refused ? error.message : "The service does not answer. Trying again…");
}

async function refresh(signal) {
  const [status, recent] = await Promise.all([get("status", { fleet: "" }, signal), get("decisions/recent", {}, signal)]);
  const fleet = showStatus(status);
  showDecisions(recent.items);
  if (fleet.role === "leader") showFlow(await get("queues", {}, signal), recent.items);
  const elsewhere = fleet.role === "leader" ? "" : `The queues are on the leader: ${fleet.leader ?? "none yet"}.`;
  say("notice", fleet.problem || elsewhere);
}

byId("fleet").onchange = ({ target }) => (location.search = new URLSearchParams({ fleet: target.value }));
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  location.reload();
};

// A page that was itself refused shows only the form, until there is a token to try.
const [navigation] = performance.getEntriesByType("navigation");
if (navigation.responseStatus === 401 && !sessionStorage.getItem("token")) showError(new Refused(401));
else {
  poll(500, refresh, showError);
  poll(1000, async (signal) => showMap(await get("map", {}, signal)), (error) => say("map-summary", error.message));
  followSubscriptions();
  followDetails();
}
