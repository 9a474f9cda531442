"""Who is evicted, and how their room is held."""

import pytest

from tests.scenario import Scenario, cluster, deleted, node, quota, replicated, spread, task, where


def totals(fleet, *names):
    return [sum(fleet.placed(name).values()) for name in names]


def test_victims_lose_only_what_is_needed_and_the_room_is_held_for_the_grace_period():
    fleet = Scenario(cluster("a", 8), spread(7, "low"), preemptionGraceSeconds=12)
    fleet.until(3)
    fleet.send(spread(4, priority=1))
    assert (fleet.placed("low"), fleet.state("low")) == ({"a": 4}, ("Partial", "Preempted"))
    assert (fleet.state(), fleet["web"].nomination.until) == (("Unschedulable", "Nominated"), 15)
    assert fleet.restart() == []
    [placed] = fleet.until(10_000)
    assert (placed.time, fleet.placed(), placed.nomination) == (15, {"a": 4}, None)


def test_the_lowest_priority_goes_first():
    fleet = Scenario(cluster("a", 9), *(spread(3, f"p{priority}", priority=priority) for priority in (2, 0, 1)))
    fleet.send(spread(4, priority=5))
    assert totals(fleet, "p0", "p1", "p2") == [0, 2, 3]


def test_a_victim_that_turns_out_not_to_be_needed_is_spared():
    fleet = Scenario(cluster("a", 5), spread(1, "small"), spread(1, "large", cpu=4, priority=1))
    fleet.send(spread(1, cpu=4, priority=5))
    assert (totals(fleet, "small", "large"), len(fleet.history("small"))) == ([1, 0], 1)


def test_of_equal_priorities_one_large_victim_goes_before_several_small_ones():
    fleet = Scenario(cluster("a", 6), *(spread(1, name) for name in "xyz"), spread(1, "large", cpu=3))
    fleet.send(spread(1, cpu=3, priority=5))
    assert totals(fleet, *"xyz", "large") == [1, 1, 1, 0]


def test_victims_are_on_one_node_and_on_the_one_with_the_lowest():
    fleet = Scenario(cluster("a"), node("n1", 2), node("n2", 2))
    pins = {"p0": "n1", "p3": "n1", "p1": "n2", "p2": "n2"}
    fleet.send(*(task(name, priority=int(name[1]), nodeName=pin) for name, pin in pins.items()))
    fleet.send(task("urgent", 2, priority=9))
    fleet.until(30)
    assert (totals(fleet, "p0", "p1", "p2", "p3"), fleet.nodes("urgent")) == ([1, 0, 0, 1], {"n2": 1})


def test_a_replicated_victim_loses_a_whole_cluster():
    fleet = Scenario(cluster("a", 4), cluster("b", 4), replicated(4, "low"))
    fleet.send(spread(1, priority=1, on=[where(name="a")]))
    assert fleet.placed("low") == {"b": 4}


@pytest.mark.parametrize(
    "newcomer",
    [
        spread(1, priority=3),
        spread(1, priority=9, preemptionPolicy="Never"),
        spread(1, priority=9, preemptionPolicy="PreemptNever"),
        spread(5, priority=9),
        spread(1, priority=9, namespace="capped"),
    ],
)
def test_nothing_is_evicted_for_an_equal_or_for_one_that_may_not_or_would_still_not_fit(newcomer):
    fleet = Scenario(cluster("a", 4), quota("capped", cpu=0), spread(4, "holder", priority=3))
    fleet.send(newcomer)
    fleet.until(1000)
    assert (len(fleet.history("holder")), fleet["web"].phase) == (1, "Unschedulable")


def nominated():
    fleet = Scenario(cluster("a", 4), spread(4, "low"))
    fleet.send(spread(4, priority=5))
    fleet.until(10)
    return fleet


def test_held_room_is_safe_from_an_equal_and_not_from_a_higher_priority():
    fleet = nominated()
    fleet.send(spread(1, "equal", priority=5))
    assert (fleet["equal"].phase, fleet["web"].reason) == ("Unschedulable", "Nominated")
    fleet.send(spread(4, "higher", priority=6))
    fleet.until(1000)
    assert totals(fleet, "higher", "web", "equal", "low") == [4, 0, 0, 0]


def test_deleting_the_nominee_frees_the_room_at_once():
    fleet = nominated()
    fleet.send(deleted(spread(4)))
    assert (fleet.placed("low"), fleet["low"].reason, fleet.until(1000)) == ({"a": 4}, "Scheduled", [])


def test_a_victim_says_preempted_until_it_is_whole_or_updated():
    fleet = nominated()
    fleet.until(100)
    fleet.send(spread(3, "low"))
    assert [decision.reason for decision in fleet.history("low")] == ["Scheduled", "Preempted", "InsufficientCapacity"]


def test_a_victim_moves_at_once_to_room_that_the_preemptor_could_not_use():
    fleet = Scenario(cluster("a", 4), spread(4, "low"))
    fleet.send(cluster("b"), spread(3, priority=1, on=[where(name="a")]))
    assert (fleet.placed("low"), fleet["low"].reason) == ({"a": 1, "b": 3}, "Scheduled")


def test_a_chain_of_evictions_ends():
    fleet = Scenario(cluster("a", 2), spread(2, "middle", priority=1))
    fleet.send(cluster("b", 2), spread(2, "low"))
    fleet.send(spread(2, priority=2, on=[where(name="a")]))
    fleet.until(30)
    assert [fleet.placed(name) for name in ("web", "middle", "low")] == [{"a": 2}, {"b": 2}, {}]
    assert (fleet.until(10_000), fleet.engine.stats.preemptions) == ([], 2)
