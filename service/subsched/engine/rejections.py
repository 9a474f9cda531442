"""An agent's Rejection: take back what the revision added on its cluster, back off, and avoid the cluster."""

from subsched.engine.entry import Entry, same_identity
from subsched.engine.records import placed_shares, read_decision, render
from subsched.engine.state import State
from subsched.fleet.cells import CLUSTER, NO_CELLS, combine, keep_first, select, total
from subsched.fleet.ledger import Share
from subsched.model.limits import MAX_MESSAGE_CHARACTERS
from subsched.model.objects import Rejection
from subsched.placement.claim import Reason, same_shares
from subsched.placement.shares import overlap, with_cells


def apply_rejections(state: State, rejections: list[Rejection]) -> None:
    """Those of one subscription's name, together: several clusters may have rejected the same revision."""
    by_entry: dict[Entry, list[Rejection]] = {}
    for rejection in sorted(rejections, key=lambda rejection: rejection.cluster):
        if entry := _addressee(state, rejection):
            by_entry.setdefault(entry, []).append(rejection)
        else:
            state.stats.stale_events += 1
    for entry, current in by_entry.items():
        _reject(state, entry, current)


def _addressee(state: State, rejection: Rejection) -> Entry | None:
    row = state.fleet.clusters.rows.get(rejection.cluster)
    for kind in [rejection.subscription_kind] if rejection.subscription_kind else ["Subscription", "Task"]:
        entry = state.registry.entries.get(f"{kind}/{rejection.subscription}")
        if (
            entry
            and entry.spec
            and 0 < entry.revision == rejection.revision
            and same_identity(rejection.uid, entry.decided_uid)
        ):
            return entry if any(row in share.cells[CLUSTER].tolist() for share in entry.shares) else None
    return None


def _reject(state: State, entry: Entry, rejections: list[Rejection]) -> None:
    fleet, previous = state.fleet, state.store.previous.entries.get(entry.key)
    before = (
        {s.feed: s for s in placed_shares(fleet, read_decision(entry.key, previous), entry.wants)} if previous else {}
    )
    shares, rows = entry.shares, [fleet.clusters.rows[rejection.cluster] for rejection in rejections]
    for rejection, row in zip(rejections, rows, strict=True):
        shares = tuple(_taken_back(state, share, before, row, rejection) for share in shares)
    state.stats.rejections += len(rejections)
    state.watchers.avoid(entry, entry.avoided.union(rows))
    state.fleet.ledger.version += 1
    state.to_note.add(entry.key)
    if same_shares(shares, entry.shares):
        return
    state.registry.hold(entry, shares)
    state.registry.nominate(entry, (), None)
    decision = render(fleet, entry, entry.shares, Reason.REJECTED, state.clock())
    decision.observed_generation = entry.decided_generation
    causes = (f"{r.cluster} rejected revision {r.revision}{': ' if r.message else ''}{r.message}" for r in rejections)
    decision.message = "; ".join(causes)[:MAX_MESSAGE_CHARACTERS]
    state.publisher.publish(entry, decision)
    state.stop_waiting(entry)
    state.queue.add_unschedulable_if_not_present(entry, insist=True)


def _taken_back(state: State, share: Share, before: dict[str, Share], row: int, rejection: Rejection) -> Share:
    fleet, there = state.fleet, share.cells[CLUSTER] == row
    cells, kept = select(share.cells, there), NO_CELLS
    if not total(cells):  # an idle binding, which any feed may carry
        kept = cells if any(row in old.cells[CLUSTER] for old in before.values()) else NO_CELLS
    elif (old := before.get(share.feed)) and not share.demand.growth_over(old.demand):
        kept = overlap(fleet, cells, old.cells)
    if rejection.accepted is not None and (accepted := rejection.accepted.get(share.feed, 0)) != total(kept):
        kept = keep_first(kept if accepted < total(kept) else cells, accepted)
    return with_cells(share, combine(select(share.cells, ~there), kept, 1, fleet.clusters.name_rank))
