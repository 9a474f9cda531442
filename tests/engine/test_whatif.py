"""Changes tried on a copy."""

from collections import Counter

import pytest

from subsched.explain.whatif import what_if
from subsched.model.errors import InvalidInput
from tests.scenario import (
    Scenario,
    cluster,
    deleted,
    events,
    node,
    spread,
    where,
)


def tried(fleet, *documents, drain=()):
    outcome = what_if(fleet.config, fleet.engine.snapshot(), fleet.simulation.now, events(*documents), drain)
    assert outcome.counts == Counter(difference.change for difference in outcome.differences)
    return {d.subscription.removeprefix("shop/"): (d.change, d.before, d.after) for d in outcome.differences}


def test_a_drain_shows_what_moves_and_what_is_left_waiting_and_changes_nothing():
    fleet = Scenario(cluster("a"), spread(2, "first", priority=1), spread(3))
    fleet.send(cluster("b", 4), spread(1, "bystander", on=[where(name="b")], priority=1))
    before = fleet.engine.snapshot()
    assert tried(fleet, drain=["fleet/a"]) == {
        "first": ("Moved", {"fleet/a": 2}, {"fleet/b": 2}),
        "web": ("Waiting", {"fleet/a": 3}, {"fleet/b": 1}),
    }
    assert (fleet.engine.snapshot(), fleet.until(1000)) == (before, [])


def test_it_looks_past_the_grace_period():
    fleet = Scenario(cluster("a", 4), spread(4, "low"))
    assert tried(fleet, spread(3, priority=1)) == {
        "low": ("Preempted", {"fleet/a": 4}, {"fleet/a": 1}),
        "web": ("Placed", {}, {"fleet/a": 3}),
    }


def test_scaling_and_deleting_let_in_what_waited():
    fleet = Scenario(cluster("a", 6), spread(3), spread(3, "old"), spread(4, "waiting"))
    assert tried(fleet, spread(2), deleted(spread(3, "old"))) == {
        "old": ("Deleted", {"fleet/a": 3}, {}),
        "waiting": ("Placed", {}, {"fleet/a": 4}),
        "web": ("Scaled", {"fleet/a": 3}, {"fleet/a": 2}),
    }


def test_a_move_between_nodes_is_a_move():
    fleet = Scenario(cluster("a"), node("n1"), spread(1))
    assert tried(fleet, node("n2"), deleted(node("n1"))) == {"web": ("Moved", {"fleet/a": 1}, {"fleet/a": 1})}


def test_a_failover_that_is_due_anyway_is_not_laid_to_the_change():
    fleet = Scenario(cluster("a"), cluster("b"), spread(4))
    fleet.send(cluster("a", ready=False))
    assert tried(fleet, cluster("b", 9)) == {}


def test_an_unknown_cluster_cannot_be_drained():
    with pytest.raises(InvalidInput, match="cannot drain fleet/z"):
        tried(Scenario(cluster("a")), drain=["fleet/z"])
