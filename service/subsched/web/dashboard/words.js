// Figures, amounts and times as a person reads them.

const BYTE_UNITS = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const NAMED = 4;
const timeFormat = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });

export const NONE = "–";
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => (number === 1 ? noun : `${noun}s`);
export const counted = (number, noun) => `${count(number)} ${plural(number, noun)}`;
export const dateAndTime = (seconds) => timeFormat.format(1000 * seconds);

/** Only what is exactly full reads 100%. */
export function percent(share) {
  const rounded = Math.round(100 * share);
  return `${count(rounded === 100 ? 100 + Math.sign(share - 1) : rounded)}%`;
}

export function duration(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

export function amount(resource, baseUnits) {
  if (baseUnits === null) return NONE;
  if (resource === "cpu") return count(baseUnits / 1000);
  if (!["memory", "storage"].includes(resource) && !resource.startsWith("hugepages-")) return count(baseUnits);
  const power = Math.min(Math.floor(Math.log2(Math.max(baseUnits, 1)) / 10), BYTE_UNITS.length - 1);
  return count(+(baseUnits / 1024 ** power).toFixed(2)) + BYTE_UNITS[power];
}

export const pairs = (object, sign) =>
  Object.entries(object)
    .map(([key, value]) => `${key}${sign}${value}`)
    .join(", ") || NONE;

export const firstFew = (texts) =>
  texts.slice(0, NAMED).join(", ") + (texts.length > NAMED ? ` and ${count(texts.length - NAMED)} more` : "");

export const heldReplicas = (decision) => sum(Object.values(decision?.replicas ?? {}).map(sum));

export const replicasOn = (decision, index) => sum(Object.values(decision.replicas).map((feed) => feed[index] ?? 0));

/** Against what it asks for, where that differs. Under Replication it asks for so many on each cluster. */
export function replicas({ decision, desiredReplicas, strategy }) {
  const held = heldReplicas(decision);
  if (desiredReplicas === null || held === desiredReplicas) return count(held);
  if (strategy === "Replication" && held) return `${count(held)}, ${count(desiredReplicas)} on each`;
  return `${count(held)} of ${count(desiredReplicas)}`;
}

/** Where a decision puts its replicas, or why it cannot. */
export function outcome(decision) {
  if (!decision || decision.phase === "Deleted") return "";
  if (decision.phase !== "Scheduled") return decision.message || decision.reason;
  const isCounted = Object.values(decision.replicas).some((feed) => feed.length);
  return firstFew(
    decision.bindingClusters.map((name, at) => (isCounted ? `${name} ×${replicasOn(decision, at)}` : name)),
  );
}

const QUEUE_NAMES = { active: "activeQ", backoff: "backoffQ", unschedulable: "Pool" };
export const queuePlace = (status) =>
  status ? `${QUEUE_NAMES[status.queue]}, ${counted(status.attempts, "attempt")}` : NONE;
