"""Changes tried on a copy."""

from collections import Counter

import pytest

from subsched.explain.whatif import what_if
from subsched.model.errors import InvalidInput
from tests.engine.test_operating import NONE_READY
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
    assert outcome.counts == Counter(difference.label for difference in outcome.differences)
    return {d.subscription.removeprefix("shop/"): (d.label, d.before, d.after) for d in outcome.differences}


def test_a_drain_shows_what_moves_and_what_is_stranded_and_changes_nothing():
    fleet = Scenario(cluster("a"), spread(2, "first", priority=1), spread(3))
    fleet.send(cluster("b", 4), spread(1, "bystander", on=[where(name="b")], priority=1))
    before = fleet.engine.snapshot()
    assert tried(fleet, drain=["fleet/a"]) == {
        "first": ("Moved", {"fleet/a": 2}, {"fleet/b": 2}),
        "web": ("Stranded", {"fleet/a": 3}, {"fleet/a": 2, "fleet/b": 1}),
    }
    assert (fleet.engine.snapshot(), fleet.until(1000)) == (before, [])


def test_it_says_when_it_counts_from_a_failover_that_has_yet_to_happen():
    fleet = Scenario(cluster("a"), cluster("b"), spread(4))
    fleet.send(cluster("b", ready=False))
    [difference] = what_if(fleet.config, fleet.engine.snapshot(), 0, events(spread(6))).differences
    assert (difference.before, difference.after) == ({"fleet/a": 4}, {"fleet/a": 6})
    assert difference.message == "compared with where it will be after the moves that are due anyway"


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
    with pytest.raises(InvalidInput, match="cannot drain: the fleet has no cluster fleet/z"):
        tried(Scenario(cluster("a")), drain=["fleet/z"])


def test_what_an_outage_strands_is_listed_and_apart_from_what_is_stranded_anyway():
    fleet = Scenario(
        cluster("a"), cluster("b"), spread(2, on=[where(name="a")]), spread(2, "old", on=[where(name="b")])
    )
    fleet.send(cluster("b", ready=False))
    outcome = what_if(fleet.config, fleet.engine.snapshot(), 0, events(cluster("a", ready=False)))
    assert [(one.subscription, one.label, one.stranded) for one in outcome.differences + outcome.stranded_anyway] == [
        ("shop/web", "Stranded", {"fleet/a": 2}),
        ("shop/old", "Stranded", {"fleet/b": 2}),
    ]
    assert outcome.counts == {"Stranded": 1}


def test_on_the_copy_a_silent_cluster_stays_silent_and_no_other_falls_silent():
    fleet = Scenario(cluster("a"), spread(4), cluster("silent", 99, taints=["x:PreferNoSchedule"]), staleSeconds=30)
    fleet.until(20)
    fleet.send(cluster("a"), cluster("b", 3))
    fleet.until(40)
    assert tried(fleet, drain=["a"]) == {"web": ("Stranded", {"fleet/a": 4}, {"fleet/a": 1, "fleet/b": 3})}


def test_on_the_copy_new_replicas_are_taken_to_become_ready():
    fleet = Scenario(cluster("a"), spread(4) | {"status": NONE_READY})
    fleet.send(cluster("b"))
    assert tried(fleet, drain=["name=a"]) == {"web": ("Moved", {"fleet/a": 4}, {"fleet/b": 4})}
