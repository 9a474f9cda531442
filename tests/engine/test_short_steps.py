"""With `short_steps`, work that is too large for one call goes on in later ones, and others are decided meanwhile."""

import pytest

from subsched.engine import Engine, preempting, state
from subsched.engine.intake import events as intake
from subsched.model.config import Config
from subsched.model.decision import decode_decision
from tests.scenario import cluster, deleted, events, feed, spread, where

ZONES = {"topologySpreadConstraints": [{"topologyKey": "zone"}]}


class Stepped:
    """An engine that is settled and drained in turns, as the service does."""

    def __init__(self, *documents, **settings):
        self.now, self.last = 0.0, {}
        self.engine = Engine(Config(**settings), lambda: self.now, short_steps=True)
        self.send(*documents)
        self.rest()

    def send(self, *documents):
        for event in events(*documents):
            self.engine.apply(event)

    def turn(self):
        self.engine.settle()
        self.engine.drain(1000)
        decisions = [decode_decision(value) for _, value in self.engine.take_decisions() if value]
        self.last |= {decision.subscription.partition("/")[2]: decision for decision in decisions}
        assert max(self.reserved().values(), default=0) <= 10
        return decisions

    def rest(self):
        turns = []
        while self.engine.queue.active_count or self.engine.next_timer() == self.now:
            turns.append(self.turn())
            assert len(turns) < 5000
        return turns

    def reserved(self):
        rooms = [room.clusters for one in self.last.values() if one.nomination for room in one.nomination.room]
        rooms += [
            dict(zip(one.binding_clusters, counts, strict=True))
            for one in self.last.values()
            for counts in one.replicas.values()
        ]
        return {name: sum(room.get(name, 0) for room in rooms) for name in set().union(*rooms) - {"fleet/spare"}}


@pytest.fixture
def full(monkeypatch):
    """Twelve full clusters in three zones, and a spare one in none."""
    fleet = Stepped(*(cluster(f"c{at}", 10, zone=f"z{at % 3}") for at in range(12)))
    fleet.send(*(spread(1, f"s{at}", on=[where(name=f"c{at % 12}")]) for at in range(120)), cluster("spare", 500))
    fleet.rest()
    monkeypatch.setattr(fleet.engine.state, "slice_work", state.SLICE_WORK >> 5)
    monkeypatch.setattr(preempting, "VICTIMS_AT_ONCE", 7)
    return fleet


def test_small_ones_are_decided_while_a_large_one_preempts(full):
    full.send(spread(60, priority=5, limits=ZONES))
    full.turn()
    for at in range(3):
        full.send(spread(1, f"small{at}", on=[where(name="spare")]))
        full.turn()
        assert (full.last[f"small{at}"].phase, full.last["web"].reason) == ("Scheduled", "InsufficientCapacity")
    evicting = [turn for turn in full.rest() if any(one.reason == "Preempted" for one in turn)]
    assert all("Nominated" in {one.reason for one in turn} and len(turn) <= 2 * 7 + 2 for turn in evicting)
    full.now = 30.0
    full.rest()
    assert (full.last["web"].phase, full.engine.stats.preemptions) == ("Scheduled", 60)


@pytest.mark.parametrize("turns", [1, 10, 25, 40])
def test_a_search_follows_the_fleet_as_it_changes(full, turns):
    full.send(spread(60, priority=5, limits=ZONES))
    for _ in range(turns):
        full.turn()
    full.send(deleted(cluster("c0")), *(deleted(spread(1, f"s{at}")) for at in range(1, 40, 3)))
    full.send(
        spread(4, "rival", priority=9, on=[where(name="c5")]), cluster("c12", 10, more={"example.com/x": 1}, zone="z0")
    )
    full.rest()
    full.now = 30.0
    full.rest()
    assert (full.last["web"].phase, full.last["rival"].phase) == ("Scheduled", "Scheduled")


def tenants(count, cpu, on, first=0):
    return [spread(1, f"s{first + at}", cpu=cpu, on=[where(name=on)]) for at in range(count)]


def test_instalments_empty_whole_places_so_that_nobody_is_evicted_twice(monkeypatch):
    monkeypatch.setattr(preempting, "VICTIMS_AT_ONCE", 7)
    fleet = Stepped(*(it for at in range(12) for it in (cluster(f"c{at}", 10), *tenants(5, 2, f"c{at}", 5 * at))))
    fleet.send(spread(12, cpu=10, priority=5))
    fleet.rest()
    assert (fleet.engine.stats.preemptions, len(fleet.last["web"].nomination.room[0].clusters)) == (60, 12)


def test_a_replica_that_needs_more_victims_than_an_instalment_has_gets_its_room(monkeypatch):
    monkeypatch.setattr(preempting, "VICTIMS_AT_ONCE", 2)
    fleet = Stepped(cluster("a", 10), *tenants(10, 1, "a"))
    fleet.send(spread(1, cpu=10, priority=5))
    fleet.rest()
    assert fleet.last["web"].nomination.room[0].clusters == {"fleet/a": 1}


def test_with_no_grace_period_the_instalments_still_come_to_an_end(monkeypatch):
    monkeypatch.setattr(preempting, "VICTIMS_AT_ONCE", 2)
    fleet = Stepped(cluster("a", 10), *tenants(10, 1, "a"), preemption_grace_seconds=0)
    fleet.send(spread(9, priority=5))
    fleet.rest()
    assert (fleet.last["web"].phase, fleet.engine.stats.preemptions) == ("Scheduled", 9)


def test_an_update_between_instalments_keeps_the_held_room_and_takes_none_early(monkeypatch):
    monkeypatch.setattr(preempting, "VICTIMS_AT_ONCE", 2)
    fleet = Stepped(cluster("a", 10), spread(1, priority=5), *tenants(9, 1, "a"))
    fleet.send(spread(8, priority=5))
    fleet.turn()
    assert 0 < fleet.engine.stats.preemptions < 7
    fleet.send(spread(9, priority=5))
    fleet.rest()
    web = fleet.last["web"]
    assert (web.reason, list(web.replicas.values()), fleet.engine.stats.preemptions) == ("Nominated", [[1]], 8)


def test_while_it_searches_it_takes_no_free_room_that_would_spoil_the_whole():
    fleet = Stepped(cluster("a", 1), spread(1, priority=5, limits={"maxClusters": 2}))
    fleet.send(cluster("c", 10), *tenants(10, 1, "c"))
    fleet.rest()
    fleet.engine.state.slice_work = 1
    fleet.send(cluster("b", 1), spread(9, priority=5, limits={"maxClusters": 2}))
    fleet.rest()
    fleet.now = 30.0
    fleet.rest()
    assert (fleet.last["web"].phase, fleet.last["web"].binding_clusters) == ("Scheduled", ["fleet/a", "fleet/c"])


def test_deleting_it_ends_its_search(full):
    full.send(spread(60, priority=5, limits=ZONES))
    full.turn()
    full.send(deleted(spread(60)))
    assert (len(full.rest()), full.engine.stats.preemptions) == (1, 0)


def test_the_readers_of_a_manifest_are_queued_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(intake, "READERS_AT_ONCE", 4)
    fleet = Stepped(cluster("spare", 500), *(spread([feed()], f"s{at}") for at in range(30)))
    fleet.send({"kind": "Deployment", "metadata": {"namespace": "shop", "name": "web"}, "spec": {"replicas": 2}})
    assert max(map(len, fleet.rest())) <= 3 * 4
    assert {decision.phase for decision in fleet.last.values()} == {"Scheduled"}
