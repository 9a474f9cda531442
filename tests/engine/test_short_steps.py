"""With `short_steps`, work that is too large for one call goes on in later ones, and others are decided meanwhile."""

import pytest

from subsched.engine import Engine, preempting, state
from subsched.engine.intake import events as intake
from subsched.model.decision import decode_decision
from subsched.placement.strategies import planner
from tests.scenario import Scenario, cluster, deleted, events, feed, spread, where

ZONES = {"topologySpreadConstraints": [{"topologyKey": "zone"}]}


class Stepped:
    """An engine that is settled and drained in turns, as the service does."""

    def __init__(self, *documents):
        self.now, self.last = 0.0, {}
        self.engine = Engine(clock=lambda: self.now, short_steps=True)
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


def test_a_plan_that_runs_out_of_work_says_so_and_keeps_what_runs(monkeypatch):
    fleet = Scenario(*(cluster(f"c{at}", 10**6, zone=f"z{at % 3}") for at in range(9)), spread(3, limits=ZONES))
    before = fleet.placed()
    monkeypatch.setattr(planner, "MAX_WORK", planner.CALL_WORK + 5000)
    fleet.send(spread(1000, limits=ZONES))
    assert (fleet.state(), fleet.placed()) == (("Partial", "ConstraintUnsatisfiable"), before)
    assert "reached its limit of work" in fleet["web"].message
