"""What must hold of a cluster that has less than is reserved on it."""

from tests.engine.property.holdings import by_cluster
from tests.engine.property.outlook import ELIGIBLE, STAY, Outlook


def check_shed(view, cluster, after):
    world = view.world
    assert view.moves != "Never", "it shed replicas that never move"
    assert world.excess_since.get(cluster, world.now + 1) + world.config.failover_seconds <= world.now, (
        f"{cluster} has not been too small for long"
    )
    assert view.divides or view.grouped, "Replication left a cluster that has shrunk"
    assert not (passed := _could_shed(world, cluster, below=view.spec.priority)), f"{passed} has a lower priority"
    if not view.divides:
        assert len(after.bound) >= len(view.held.bound), "a member left without a replacement"
        return
    for feed, want in view.wants.items():
        kept, new = by_cluster(view.survivors(feed)), by_cluster(after.places(feed))
        assert new.total() >= min(kept.total(), want.replicas), "shedding cost it a replica"
        assert all(view.standing[name] == ELIGIBLE for name in new - kept), "it went to a cluster that is not eligible"
        assert kept.total() < want.replicas or not (new - kept).keys() & view.recovering, (
            "it has not been ready for long"
        )
    if _is_plain(view) and all(view.standing[name] >= STAY for name in view.held.bound):
        [(feed, want)], excess = view.wants.items(), world.excess(cluster)
        lost = by_cluster(view.held.places(feed) - after.places(feed))[cluster]
        assert any(0 <= (lost - 1) * want.takes.get(name, 0) < over for name, over in excess.items()), (
            "it shed too many"
        )


def overdue_shedders(world):
    """The pairs of cluster and subscription where the time is up, and there surely is room elsewhere."""
    return {(cluster, key) for cluster in world.shedding() for key in _could_shed(world, cluster)}


def longest_pause(world, time):
    """Between passes, at some time. It doubles from 10 s, so it is at most that much above all the pauses before."""
    failover = world.config.failover_seconds
    began = max(world.shrunk_since[name] + failover for name in world.shedding())
    return max(10, min(failover, 10 + time - began))


def _could_shed(world, cluster, below=None):
    keys = [key for key in world.ours() if cluster in world.holding(key).bound and key in world.decisions]
    lower = [key for key in keys if below is None or world.spec(key).priority < below]
    return [key for key in lower if key not in world.updated and _has_room_elsewhere(Outlook(world, key), cluster)]


def _has_room_elsewhere(view, cluster):
    if not _is_plain(view) or view.moves == "Never":
        return False
    [(feed, want)] = view.wants.items()
    places = [place for place in view.held.places(feed) if place[0] == cluster]
    helps = any(view.world.excess_at(place).keys() & want.takes.keys() for place in places)
    elsewhere = set(view.eligible) - view.recovering - view.world.excess_since.keys() - {cluster}
    return helps and any(view.room(name, want) for name in elsewhere)


def _is_plain(view):
    """One feed that is whole as it stands, and may go anywhere."""
    if not view.divides or view.grouped or view.constrained or view.uncounted or len(view.wants) != 1:
        return False
    [(feed, want)] = view.wants.items()
    places = view.held.places(feed)
    is_whole = places.total() == want.replicas and view.held.takes == {feed: want.takes}
    is_settled = view.survivors(feed) == places and not view.lacks_nodes() and not view.afresh()
    return is_whole and is_settled and view.world.holding(view.key).until is None
