// Shows the view that the address names, and keeps it fresh.

import { address, changed, fillFromAddress, sendToAddress } from "./address.js";
import { Poll } from "./api.js";
import { refreshClusters } from "./clusters.js";
import { detailsPoll, followDetails } from "./details.js";
import { byId } from "./dom.js";
import { refreshHistory } from "./history.js";
import { refreshMoves } from "./moves.js";
import { refreshOverview } from "./overview.js";
import { askForToken, heartbeat, watchLiveness } from "./status.js";
import { refreshSubscriptions } from "./subscriptions.js";
import { refreshTeams } from "./teams.js";

const pollByView = new Map([
  ["overview", new Poll(refreshOverview, 700)],
  ["subscriptions", new Poll(refreshSubscriptions, 1500)],
  ["clusters", new Poll(refreshClusters, 1500)],
  ["teams", new Poll(refreshTeams, 1500)],
  ["moves", new Poll(refreshMoves, 1500)],
  ["history", new Poll(refreshHistory, 3000)],
]);

const viewName = () => (pollByView.has(address().get("view")) ? address().get("view") : "overview");

function followAddress() {
  for (const [name, poll] of pollByView) {
    const [view, tab, isShown] = [byId(`${name}-view`), byId(`${name}-tab`), name === viewName()];
    view.hidden = !isShown;
    tab.ariaCurrent = isShown ? "page" : null;
    if (isShown) {
      document.title = `${tab.textContent} · subsched`;
      view.querySelectorAll("form").forEach(fillFromAddress);
      poll.start();
    } else poll.stop();
  }
  followDetails();
}

function start() {
  history.replaceState(history.state, "", changed({})); // as links write it, or one to this view would add a step
  byId("views").querySelectorAll("form").forEach(sendToAddress);
  addEventListener("hashchange", followAddress);
  document.addEventListener("visibilitychange", () => {
    heartbeat.start();
    followAddress();
  });
  heartbeat.start();
  followAddress();
  watchLiveness(() => [pollByView.get(viewName()), ...(byId("details").open ? [detailsPoll] : [])]);
}

byId("skip").onclick = (event) => {
  event.preventDefault(); // the fragment is the view's
  byId("views").focus();
};
byId("fleet").onchange = ({ target }) =>
  location.assign(`?${new URLSearchParams({ fleet: target.value })}${location.hash}`);
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  location.reload();
};

// A page that was itself refused shows only the form, until there is a token to try.
const [navigation] = performance.getEntriesByType("navigation");
if (navigation?.responseStatus === 401 && !sessionStorage.getItem("token")) askForToken();
else start();
