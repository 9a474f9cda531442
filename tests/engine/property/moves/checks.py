"""What must hold of voluntary moves, judged by the events and the decisions alone."""

from tests.engine.property.holdings import Holding, Ledger, by_cluster
from tests.engine.property.outlook import LEAVE
from tests.engine.property.reference import is_growing

CHOSEN_MOVES = "Drain", "Rebalance", "Failover", "Shrunk", "Outgrown"


def is_stepping(decision):
    return bool(decision and decision.move and decision.move.added)


def check_decision(view, decision):
    """`view` is how things stood before a decision that nobody else forced on it."""
    world, after, last = view.world, Holding.of(decision), view.world.decisions.get(view.key)
    what = decision.cause and decision.cause.what
    assert view.moves != "Never" or not (is_stepping(decision) or what in CHOSEN_MOVES), "it never moves"
    for feed, counts in after.counts().items():
        gained = counts - by_cluster(view.held.places(feed))
        assert gained.keys() <= set(view.eligible), f"{gained} is not eligible"
    if view.divides:
        for feed, want in view.wants.items():
            running = (by_cluster(view.survivors(feed)) - by_cluster(Holding.added_by(last).places(feed))).total()
            assert after.places(feed).total() >= min(running, want.replicas), "it lost a replica"
    elif what == "Drain":
        assert after.bound, "a drain took its last copy"
    if is_stepping(decision) and not (is_stepping(last) and last.move.since == decision.move.since):
        _check_start(view, decision, last)
    if is_stepping(last) and not is_stepping(decision) and what in ("Drain", "Rebalance"):
        sources = {name for room in last.move.leaving for name in room.clusters}
        is_gone = all(view.standing[name] == LEAVE or world.has_failed(name) for name in sources)
        assert is_gone or last.move.since + world.config.settle_seconds <= world.now, "the old replicas left early"


def check_surge(view, decision):
    """Each feed, and their sum, is at most a step above what it asks for."""
    if view.divides:
        percent = view.spec.policy.surge_percent
        percent = view.world.config.policy.surge_percent if percent is None else percent
        pairs = [(view.held.places(feed).total(), want.replicas) for feed, want in view.wants.items()]
        for held, desired in [*pairs, map(sum, zip(*pairs, strict=True))]:
            step = max(1, desired * percent // 100) * is_stepping(decision)
            assert held <= desired + step, f"{view.key} holds {held} of {desired}"
            assert held >= desired or decision.phase != "Scheduled", "Scheduled, and replicas are missing"


def without_surges(world):
    """What quotas count."""
    ledger = Ledger(world.ledger)
    for key, decision in world.decisions.items():
        ledger.book(key, Holding.added_by(decision), -1)
    return ledger


def check_quiet(view, decision):
    assert not is_stepping(decision), f"the step of {view.key} never ends"
    if decision.phase == "Scheduled" and view.divides and view.held.total() and decision.move is None:
        assert view.limits_hold(len(view.held.bound), view.held.total()), f"{view.key} is past its cluster limits"
        most = max(max(counts.values()) for counts in view.held.counts().values())
        assert not 0 < view.policy.max_per_cluster < most, f"{view.key} is past replicasPerCluster.max"
    assert not _could_drain(view), f"{view.key} stays on a drained cluster, and there is room"


def _check_start(view, decision, last):
    world, move = view.world, decision.move
    assert move.since == world.now and decision.phase == last.phase
    assert all(not places - Holding.of(decision).places(f) for f, places in view.held.replicas.items()), "it adds first"
    assert sum(map(is_stepping, world.decisions.values())) < world.config.concurrent_moves, "too many move at once"
    if move.cause.what == "Drain":
        assert move.cause.cluster in world.draining(), "its cause is not true"
    if move.cause.what == "Rebalance":
        assert move.cause.request or view.moves == "Auto" or view.policy.strategy == "Static", "nobody asked for it"


def _could_drain(view):
    world = view.world
    drained = view.held.bound & world.draining()
    if not drained or view.moves == "Never" or view.grouped or is_growing(view):
        return False
    if not view.divides:
        return bool(view.held.bound - drained - world.down_since.keys() - world.avoided[view.key])
    if view.constrained:
        return _could_swap(view, drained)
    waiting = [view.wants[feed] for feed, counts in view.held.counts().items() if drained & counts.keys()]
    return any(view.room(name, want) for want in waiting for name in view.eligible)


def _could_swap(view, drained):
    """Whether one unused cluster could take all that is on the one drained, which changes no limit."""
    if len(drained) > 1 or len(view.wants) > 1 or view.policy.topology or not view.held.total():
        return False
    [(feed, want)] = view.wants.items()
    counts = view.held.counts()[feed]
    is_sound = counts.total() == want.replicas and view.limits_hold(len(counts), want.replicas)
    is_sound &= not 0 < view.policy.max_per_cluster < max(counts.values())
    return is_sound and any(view.most_on(name, want) >= counts[min(drained)] for name in view.eligible - counts.keys())
