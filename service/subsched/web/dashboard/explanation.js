// The panel's content for a subscription: why it is where it is, and each cluster's verdict.

import { viewHash } from "./address.js";
import { get } from "./api.js";
import { element } from "./dom.js";
import { anchor, badge, facts, heading, link, paragraph, skipPager, skipped, table } from "./parts.js";
import { stateBadge } from "./subscriptions.js";
import { NONE, count, dateAndTime, duration, pairs, queuePlace, replicas } from "./words.js";

const PAGE_ITEMS = 50;

const verdictColumns = (stranded) => ({
  Cluster: ({ cluster }) => link("Cluster", cluster),
  Verdict: ({ cluster, verdict }) => badge(Object.hasOwn(stranded, cluster) ? "Stranded" : verdict),
  Why: ({ plugin, reason }) => [plugin, reason].filter(Boolean).join(": "),
  Holds: (verdict) => count(verdict.replicas),
  Room: ({ room }) => (room === null ? "unlimited" : count(room)),
  Free: ({ free }) => pairs(free, "\u00a0"),
  Scores: ({ scores }) => pairs(scores, "\u00a0"),
});

export async function explanation(path, kind, signal) {
  const answer = await get(`explain/${path}`, { kind, skip: skipped("skip"), limit: PAGE_ITEMS }, signal);
  const { subscription, summary, waits, refused, line, fixes, clusters, totalClusters } = answer;
  const { decision, queue, priority } = subscription;
  // A placement can name clusters that have never reported, and those are listed too.
  const total = Math.max(totalClusters, skipped("skip") + clusters.length, decision?.bindingClusters.length ?? 0);
  return [
    paragraph(stateBadge(subscription), " ", summary),
    refused.map(({ key, cause }) => paragraph(badge("Refused"), ` The latest update of ${key} was refused: ${cause}`)),
    waits.map(({ what, message }) => paragraph(badge(what), " ", message)),
    fixes.length > 0 && [
      heading("What would fix it"),
      element(
        "ol",
        { class: "fixes" },
        fixes.map((fix) => element("li", {}, fix)),
      ),
    ],
    facts({
      Phase: decision?.phase ?? NONE,
      Reason: decision?.reason ?? NONE,
      Replicas: replicas(subscription),
      Priority: priority ?? NONE,
      Queue: queuePlace(queue),
      "In line": line ? `${count(line.place)} of ${count(line.length)}, for ${duration(line.waitedSeconds)}` : NONE,
      "Next retry": queue?.nextRetry ? dateAndTime(queue.nextRetry) : NONE,
      Revision: decision ? `${decision.revision}, of ${dateAndTime(decision.time)}` : NONE,
      History: anchor(viewHash("history", { subscription: subscription.subscription }), "What happened to it"),
    }),
    clusters.length > 0 && heading("Clusters, its own first"),
    table(verdictColumns(subscription.stranded), clusters, ({ cluster }) => cluster),
    (clusters.length > 0 || skipped("skip") > 0) && skipPager(total, PAGE_ITEMS, "skip"),
  ];
}
