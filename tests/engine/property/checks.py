"""What must hold of each decision and each attempt, judged by the events and the decisions alone."""

from collections import Counter

from msgspec.structs import replace

from subsched.model.objects import Strategy
from tests.engine.property.holdings import Holding, Ledger, by_cluster, grows
from tests.engine.property.outlook import ELIGIBLE, LEAVE, OVERDUE, STAY, Outlook, selects, takes_new
from tests.engine.property.reference import expected, is_growing, surely_gains
from tests.engine.property.world import AS_ADOPTED

FITS_BY_PREEMPTING = "it fits by preempting"


def check_record(world, decision):
    last, holding = world.decisions.get(decision.key), Holding.of(decision)
    assert decision.revision == (last.revision if last else 0) + 1, "revisions have a gap or a repeat"
    assert decision.time == world.now
    assert decision.uid == world.events[decision.key].uid
    assert decision.binding_clusters == sorted(set(decision.binding_clusters))
    assert (decision.phase == "Scheduled") == (decision.reason == "Scheduled")
    assert (decision.reason == "Nominated") == (decision.nomination is not None)
    assert decision.phase != "Unschedulable" or not holding.total(), "Unschedulable, and it holds replicas"
    assert decision.phase != "Partial" or holding.bound, "Partial, and it holds nothing"
    if last:
        incidental = {name: getattr(last, name) for name in ("revision", "time", "message", "cause", "owed")}
        assert replace(decision, **incidental) != last, "a decision says nothing new"
    before = Holding.of(last) if last else Holding()
    assert decision.cause or (holding.bound, holding.replicas) == (before.bound, before.replicas), "it gives no cause"


def check_room(view, before):
    """Whatever grew since the ledger `before` is within its capacity."""
    world = view.world
    for account, resource, amount in _grown(view, before, world.ledger):
        if (
            not isinstance(account, str)
            and account[0] in world.clusters
            and (account[1] or not world.nodes[account[0]])
        ):
            capacity, foreign = world.limits(account, resource)
            assert amount <= capacity - foreign, f"{account} is over-committed in {resource}"


def check_quota(view, before, after):
    """Only growth is checked: not what it is owed, nor room that is held for replicas that are to move."""
    moving = _held_twice(view, view.world.holding(view.key))
    for account, resource, amount in _grown(view, before, after):
        if isinstance(account, str):
            allowed = max(view.world.quota(account, resource), before[account, resource] + view.owed[resource])
            assert amount - moving[resource] <= allowed, f"{account} is past its quota of {resource}"


def check_changes(view, after, *, outgrown=False):
    """A subscription's own attempt adds only where it may, and moves nothing without a cause."""
    if outgrown:
        _check_outgrown(view, after)
    for feed, want in view.wants.items():
        kept, new = view.survivors(feed), after.places(feed)
        waits_for_feeds = view.uncounted and view.divides  # it keeps what it holds, on a lost node too
        for cluster in by_cluster(new) - by_cluster(view.held.places(feed) if waits_for_feeds else kept):
            assert view.standing[cluster] == ELIGIBLE or _is_resized(view, feed), f"{cluster} is not eligible"
        for cluster, node in new - view.held.places(feed):
            assert node is None or takes_new(view.world.nodes[cluster][node], want.rules), f"{node} does not take it"
            assert node or not view.world.nodes[cluster], "a new replica names no node"
        if waits_for_feeds:
            assert not new - view.held.places(feed), "it took a replica while a count is unknown"
            continue
        if view.moves == "Never" and view.divides:
            assert not (by_cluster(kept) - by_cluster(new) and by_cluster(new) - by_cluster(kept)), "it never moves"
        if is_growing(view) or outgrown:
            regrouped = view.grouped and not view.divides
            assert regrouped or new.total() >= min(kept.total(), want.replicas), "larger requests cost it replicas"
        elif view.divides:
            _check_divided(view, want, kept, new)
            _check_failover(view, want, by_cluster(kept), by_cluster(new))
            _check_floor(view, want, by_cluster(kept), by_cluster(new))
        elif not view.grouped:
            for cluster, count in by_cluster(kept).items():
                assert by_cluster(new)[cluster] >= min(count, want.replicas), f"a replica left {cluster}"
        if not view.held.total() and new.total() == 1 == len(view.wants):
            _check_node_choice(view, want, *next(iter(new)))


def check_outcome(view, decision, after):
    """The phase is true, and what is Scheduled keeps its limits."""
    counts, wants = after.counts(), view.wants
    for name in after.bound:
        assert view.standing[name] != LEAVE, f"it is still on {name}"
    if view.divides and not view.uncounted:
        totals = {feed: counts.get(feed, Counter()).total() for feed in wants}
        assert decision.nomination or all(totals[f] <= want.replicas for f, want in wants.items()), "it holds too many"
        complete = all(totals[feed] == want.replicas for feed, want in wants.items())
        assert complete or decision.phase != "Scheduled", "Scheduled, and replicas are missing"
        assert complete or view.held.total() or not after.total(), "a first placement is all or nothing"
        assert not after.total() or after.bound == set().union(*counts.values()), "it is bound to an idle cluster"
    if decision.phase != "Scheduled":
        return
    assert after.bound
    assert all(after.takes[feed] == wants[feed].takes for feed in counts if feed in wants), "the old requests stand"
    if not view.divides:
        assert all(counts.get(f, Counter())[name] == wants[f].replicas for f in wants for name in after.bound)
        assert view.grouped or after.bound >= set(view.unavoided), "an eligible cluster is left out"
    if view.grouped and not view.held.bound:
        _check_groups(view, after)
    if view.divides and view.constrained and after.total():
        _check_constraints(view, after)


def check_reason(view, decision, was_victim):
    """The reason that an attempt gives for a subscription that holds nothing, or that was preempted."""
    if decision.phase == "Scheduled" or decision.nomination:
        return
    assert (decision.reason == "Preempted") == was_victim, "a victim says so until it is whole or updated"
    if was_victim or decision.binding_clusters or view.grouped or view.constrained or view.world.avoided[view.key]:
        return
    clusters, subscribers = view.world.clusters.values(), view.policy.subscribers
    if view.divides and view.uncounted:
        assert decision.reason == "WaitingForFeeds"
    elif not any(selects(one.selector, cluster.labels) for one in subscribers for cluster in clusters):
        assert decision.reason == "NoMatchingCluster"
    elif not view.eligible:
        assert decision.reason == "NoEligibleCluster"
    else:
        assert decision.reason in ("InsufficientCapacity", "QuotaExceeded")


def check_rejection(world, key, clusters, after):
    now, before = world.holding(key), world.before_revision[key]
    for feed, places in now.replicas.items():
        grew = feed in before.takes and grows(before.takes[feed], now.takes[feed])
        accepted = Counter() if grew else before.places(feed)
        kept = Counter({p: min(n, accepted[p]) if p[0] in clusters else n for p, n in places.items()})
        assert after.places(feed) == +kept, "a rejection takes back what that revision added there, and no more"


def check_preemption(world, key, holdings):
    """`holdings` is what each victim held before the attempt that nominated `key`."""
    before = Ledger(world.ledger)
    for victim, held in holdings.items():
        before.book(victim, world.holding(victim), -1).book(victim, held)
    spec, nominee = world.spec(key), world.holding(key)
    assert spec.preempts and nominee.until == world.now + world.config.preemption_grace_seconds
    view = Outlook(world, key)
    for feed, want in view.wants.items():
        room = sum(places.total() for f, takes, places in nominee.nominated if f == feed and "pods" in takes)
        clusters = 1 if view.divides or view.grouped or spec.together_group else len(view.eligible)
        assert nominee.places(feed).total() + room >= want.replicas * clusters, "it preempts, and will not fit in full"
    priorities = [world.spec(victim).priority for victim in holdings]
    assert max(priorities) < spec.priority, "a victim is not of lower priority"
    assert not is_whole(Outlook(world, key, before)), "it fitted without victims"
    spared_level = without_lower(world, max(priorities), before, holdings)
    assert not is_whole(Outlook(world, key, spared_level)), "victims of lower priority were enough"
    # A nominee that loses a running replica loses its nomination too, and the search does not count on that room.
    windfall = any(held.nominated and held.total() > world.holding(one).total() for one, held in holdings.items())
    for victim, held in holdings.items():
        left = world.holding(victim)
        assert all(not places - held.places(feed) for feed, places in left.replicas.items())
        for piece in [] if windfall else _smallest_pieces(world.spec(victim), held, left):
            assert not is_whole(Outlook(world, key, Ledger(world.ledger).book(victim, piece))), (
                f"{victim} could be spared"
            )


def why_not_at_rest(world, key):
    """What an attempt would change, if the rules say that it would."""
    view, decision = Outlook(world, key), world.decisions.get(key)
    if decision is None:
        return "it has no decision"
    if any(view.standing[name] == LEAVE for name in view.held.bound):
        return "it is on a cluster that it must leave"
    if decision.nomination:
        return "its grace period is over" if decision.nomination.until <= world.now else None
    if not view.uncounted and any(view.survivors(feed) != places for feed, places in view.held.replicas.items()):
        return "it is on a node that it must leave"
    if (due := expected(view)) is None:
        if surely_gains(Outlook(world, key)):
            return "it fits"
    elif due != (view.held.counts(), view.held.bound, decision.phase == "Scheduled"):
        return f"it is due {due}"
    if decision.phase != "Scheduled" and view.spec.preempts:
        emptied = without_lower(world, view.spec.priority, world.ledger, {})
        if emptied != world.ledger and is_whole(Outlook(world, key, emptied)):
            return FITS_BY_PREEMPTING
    return None


def without_spikes(world, ledger):
    """As if foreign load that has not lasted `stableSeconds` were not there."""
    ledger = Ledger(ledger)
    for name in world.clusters:
        for resource, spike in (world.foreign[name] - world.foreign.lasting(name, world.now)).items():
            ledger[(name, None), resource] -= spike
    return ledger


def is_for_a_spike(world, key, victim_holdings):
    """Whether it would fit without any victim, but for such load."""
    before = Ledger(world.ledger)
    for victim, held in victim_holdings.items():
        before.book(victim, world.holding(victim), -1).book(victim, held)
    return is_whole(Outlook(world, key, without_spikes(world, before)))


def is_whole(view):
    due = expected(view)
    return due is not None and due.whole


def without_lower(world, priority, ledger, holdings):
    """Preemption makes room, and never quota, so the namespaces stay charged."""
    ledger = Ledger(ledger)
    for key, holding in (world.holdings | holdings).items():
        if world.spec(key) and world.spec(key).priority < priority:
            for takes, places in holding.charges():
                ledger.charge(None, takes, places, -1)
    return ledger


def _grown(view, before, after):
    """Larger replicas may be promised room that its smaller ones will leave."""
    holding, reused = view.world.holding(view.key), Ledger()
    if any(takes != view.wants[f].takes for f, takes in holding.takes.items() if f in view.wants) and holding.nominated:
        reused.book(view.key, holding.running())
    return [(*entry, amount - reused[entry]) for entry, amount in after.items() if amount > before[entry]]


def _held_twice(view, holding):
    """The room that a nominee has beyond what it asks for."""
    amounts = Counter()
    for feed, want in view.wants.items() if view.divides else ():
        room = sum(places.total() for f, takes, places in holding.nominated if f == feed and "pods" in takes)
        extra = min(room, holding.places(feed).total() + room - want.replicas)
        amounts.update({resource: max(0, extra) * amount for resource, amount in want.takes.items()})
    return amounts


def _check_outgrown(view, after):
    """Whether it could have been whole in place is left to the oracle."""
    assert view.divides and view.moves != "Never"
    assert len(view.wants) > 1 or view.policy.max_clusters or view.grouped, "one free feed gains nothing by moving"
    was_whole = not is_growing(view) and not view.afresh() and not view.constrained
    for feed, want in view.wants.items():
        kept, new = by_cluster(view.survivors(feed)), by_cluster(after.places(feed))
        assert new.total() == want.replicas, "it moved, and is not whole"
        was_whole &= kept.total() >= want.replicas and not view.lacks_nodes()
        stranded = [name for name in kept - new if name in view.world.down_since and view.standing[name] == STAY]
        assert not stranded or kept.total() > want.replicas or is_growing(view), f"it left {stranded} before its time"
    assert not was_whole, "it was whole where it was"


def _check_failover(view, want, kept, new):
    failed = sum(count for name, count in (kept - new).items() if view.world.has_failed(name))
    if failed and not (view.afresh() or view.constrained):
        others = (kept - new).total() - failed + max(0, want.replicas - kept.total())
        early = sum(count for name, count in (new - kept).items() if name in view.recovering)
        assert early <= others, "it failed over to a cluster that has not been ready for long"


def _check_floor(view, want, kept, new):
    least = view.policy.min_per_cluster
    if least and len(view.wants) == 1 and not (view.grouped or view.constrained or view.lacks_nodes()):
        usable = set(view.eligible) - (view.recovering if kept - new else set())
        passed = [name for name in usable if kept[name] <= new[name] < min(least, kept[name] + view.room(name, want))]
        assert not passed or all(new[name] <= least for name in new - kept), f"{passed} are below the minimum"


def _is_resized(view, feed):
    return view.held.takes.get(feed) != view.wants[feed].takes and is_growing(view)


def _check_divided(view, want, kept, new):
    assert new.total() >= min(kept.total(), want.replicas), "it gave up more replicas than it was asked to"
    clusters = {name for feed in view.wants for name, _ in view.survivors(feed)}
    limits_broken = not view.limits_hold(len(clusters), sum(want.replicas for want in view.wants.values()))
    limits_broken |= 0 < view.policy.max_per_cluster < max(by_cluster(kept).values(), default=0)
    unsettled = view.world.decisions.get(view.key) and view.world.decisions[view.key].phase != "Scheduled"
    # Scaling down goes feed by feed, and by ineligible clusters first. `minClusters` may then need a replica moved.
    inexact = len(view.wants) > 1 or not clusters <= set(view.eligible)
    limits_broken |= inexact and view.policy.min_clusters > 1 and _scales_down(view)
    follows_weights = view.policy.strategy is Strategy.STATIC or view.policy.min_per_cluster
    if (view.afresh() and (view.constrained or view.grouped or follows_weights)) or (
        view.constrained and (limits_broken or unsettled)
    ):
        return
    settled = Counter({place: count for place, count in kept.items() if view.standing[place[0]] != OVERDUE})
    lost = by_cluster(settled) - by_cluster(new) if view.lacks_nodes() else settled - new
    assert lost.total() <= max(0, settled.total() - want.replicas), f"replicas moved without a cause: {lost}"


def _scales_down(view):
    return any(places.total() > view.wants[f].replicas for f, places in view.held.replicas.items() if f in view.wants)


def _check_node_choice(view, want, cluster, chosen):
    nodes = view.world.nodes[cluster]
    usable = [name for name in nodes if takes_new(nodes[name], want.rules)]
    used = {n: view.used_percent((cluster, n), want.takes) for n in usable if view.room_at((cluster, n), want.takes)}
    packs = view.policy.strategy is Strategy.BINPACK or view.settings("ResourcesFit")["scoringMode"] == "MostAllocated"
    assert not nodes or used[chosen] == (max if packs else min)(used.values()), "another node scores better"


def _check_groups(view, after):
    groups = [(set(view.members(one)), one.keep_clusters) for one in view.policy.subscribers]
    assert len(after.bound) <= sum(keep for _, keep in groups), "it is on more clusters than its sub-groups keep"
    assert view.divides or all(len(members & after.bound) >= keep for members, keep in groups)


def _check_constraints(view, after):
    """What was adopted stands, and so does a skew that the fleet made by changing under a running placement."""
    was_whole = all(view.survivors(feed) == after.places(feed) for feed in view.wants)
    if (was_whole and not view.afresh()) or not after.bound <= view.world.seen:
        return
    if all(view.standing[name] >= STAY for name in after.bound):
        assert view.limits_hold(len(after.bound), after.total()), "minClusters or maxClusters does not hold"
        adopted = view.held.counts() if view.world.divided_by.get(view.key) == AS_ADOPTED else {}
        chosen = [n for f, own in after.counts().items() for at, n in own.items() if n > adopted.get(f, Counter())[at]]
        most = max(chosen, default=0)
        assert not 0 < view.policy.max_per_cluster < most, "replicasPerCluster.max does not hold"
    for feed, counts in after.counts().items():
        if not view.grouped and view.skew_holds(by_cluster(view.survivors(feed))):
            assert view.skew_holds(counts), "maxSkew does not hold"


def _smallest_pieces(spec, held, left):
    """The least that a victim could have been spared: a replica, or under Replication a cluster."""
    lost = {feed: places - left.places(feed) for feed, places in held.replicas.items()}
    if spec.policy.strategy is not Strategy.REPLICATION:
        pieces = [{feed: Counter([place])} for feed, places in lost.items() for place in places]
    else:
        pieces = [
            {feed: Counter({p: n for p, n in places.items() if p[0] == name}) for feed, places in lost.items()}
            for name in {name for places in lost.values() for name, _ in places}
        ]
    return [Holding(replicas=piece, takes=held.takes) for piece in pieces]
