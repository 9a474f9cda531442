// Whether what the page shows is live. It says so when the service is silent or refuses, with the age of what is shown.

import { Poll, get, session } from "./api.js";
import { byId, element, show, update } from "./dom.js";
import { badge } from "./parts.js";
import { duration } from "./words.js";

const HEARTBEAT_MS = 1000;
const SILENT_MS = 2500;
const SLOW_MS = 4000;
const TICK_MS = 250;
const SILENT = "The service does not answer. Trying again…";

/** The last that the service said of itself, and of the fleet in view. */
export const instance = { embedded: false, fleet: null };

async function refresh(signal) {
  const status = await get("status", { fleet: "" }, signal);
  const fleet = status.fleets.find(({ name }) => name === session.fleet) ?? status.fleets[0];
  Object.assign(instance, { embedded: status.embedded, fleet });
  show(
    "fleet",
    status.fleets.map(({ name }) => element("option", { selected: name === fleet.name ? "" : null }, name)),
  );
  show("role", badge(fleet.role));
  const own = status.embedded ? "embedded: nothing is kept" : status.instance;
  show("instance", fleet.role === "standby" ? `led by ${fleet.leader ?? "nobody yet"}` : own);
}

export const heartbeat = new Poll(refresh, HEARTBEAT_MS, HEARTBEAT_MS);

function trouble(polls) {
  if (heartbeat.waitedMs > SILENT_MS) return SILENT;
  const error = [heartbeat, ...polls].find((poll) => poll.error)?.error;
  if (error) return error.status ? `The service says: ${error.message}. Trying again…` : SILENT;
  if (instance.fleet?.problem) return `The service is not ready: ${instance.fleet.problem}.`;
  return polls.some((poll) => poll.waitedMs > SLOW_MS) ? "The service is slow to answer." : "";
}

export function askForToken() {
  byId("views").hidden = byId("tabs").hidden = true;
  byId("details").close();
  byId("sign-in").hidden = false;
  showNotice(sessionStorage.getItem("token") ? "That token was refused." : "", "");
}

/** The age is apart from the text, so that a screen reader does not speak at each second. */
function showNotice(text, age) {
  for (const notice of document.querySelectorAll(".notice")) {
    update(notice.firstElementChild, text);
    update(notice.lastElementChild, text && age);
  }
}

/** `shown` gives the polls of what is in view. */
export function watchLiveness(shown) {
  let wasSilent = false;
  const ticking = setInterval(() => {
    const polls = shown();
    if ([heartbeat, ...polls].some(({ error }) => error?.status === 401)) {
      clearInterval(ticking);
      for (const poll of [heartbeat, ...polls]) poll.stop();
      return askForToken();
    }
    const text = trouble(polls);
    const times = polls.map(({ answeredAt }) => answeredAt).filter(Boolean);
    const age = times.length ? duration(Math.max(0, Date.now() - Math.min(...times)) / 1000) : "";
    showNotice(text, age && `What you see is ${age} old.`);
    show("age", age && `updated ${age} ago`);
    document.body.classList.toggle("stale", Boolean(text));
    if (wasSilent && text !== SILENT) for (const poll of polls) poll.start(); // each would rest long after its long wait
    wasSilent = text === SILENT;
  }, TICK_MS);
}
