// Building blocks of the page. Text reaches the document only as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Makes `parent` hold `children`, leaving equal nodes in place so that focus, selection and clicks survive. */
export function update(parent, children) {
  children.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old.hasChildNodes() && old.cloneNode().isEqualNode(child.cloneNode())) update(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

export const say = (id, text) => update(byId(id), text ? [new Text(text)] : []);
export const count = (number) => number.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const quiet = (text) => element("span", { className: "quiet", title: text }, text);
export const badge = (word) => element("span", { className: `badge ${word}` }, word);
/** Stranded replicas leave the phase as it was, and must not look healthy. */
export const stateBadge = ({ decision, stranded }) =>
  badge(Object.keys(stranded).length ? "Stranded" : (decision?.phase ?? "Pending"));
export const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));

export const detailsHash = (kind, name) => `#${new URLSearchParams({ kind, name })}`;
export const link = (kind, name) => element("a", { href: detailsHash(kind, name) }, name);

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
export const heldReplicas = (decision) => sum(Object.values(decision?.replicas ?? {}).map(sum));

const CLUSTERS_NAMED = 4;

/** Where a decision puts its replicas, or why it cannot. */
export function outcome(decision) {
  if (!decision || decision.phase === "Deleted") return "";
  if (decision.phase !== "Scheduled") return decision.message || decision.reason;
  const feeds = Object.values(decision.replicas).filter((replicas) => replicas.length);
  const named = decision.bindingClusters
    .slice(0, CLUSTERS_NAMED)
    .map((name, index) => (feeds.length ? `${name} ×${sum(feeds.map((replicas) => replicas[index]))}` : name));
  const more = decision.bindingClusters.length - named.length;
  return named.join(", ") + (more ? ` and ${count(more)} more` : "");
}

const QUEUE_NAMES = { active: "activeQ", backoff: "backoffQ", unschedulable: "Pool" };
export const attempts = (status) => `${status.attempts} ${status.attempts === 1 ? "attempt" : "attempts"}`;
export const queuePlace = (status) => (status ? `${QUEUE_NAMES[status.queue]}, ${attempts(status)}` : "–");
export const timeOfDay = (seconds) => new Date(1000 * seconds).toLocaleTimeString("en-GB");
