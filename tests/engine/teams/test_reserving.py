"""`reserveAfterSeconds`: a large request gets its turn."""

import pytest

from subsched.explain.verdicts import explain
from subsched.model.reports import Line
from tests.engine.moves.scene import rebalance, rebuild, restart
from tests.engine.teams.scene import team, totals
from tests.scenario import GPU, Scenario, binpack, cluster, deleted, feed, node, spread, static, where


def full(*fleet, small=4, after=50, **spec):
    """So many of 1 cpu fill the fleet."""
    ones = [spread(1, f"s{number}", **spec) for number in range(small)]
    return Scenario(*fleet or [cluster("a", small)], *ones, queue={"reserveAfterSeconds": after})


def turn_over(fleet, numbers, between=lambda fleet: None):
    """Every 100 s one ends, and another comes."""
    for number in numbers:
        fleet.until(fleet.simulation.now + 100)
        fleet.send(deleted(spread(1, f"s{number}")), spread(1, f"new{number}"))
        between(fleet)


@pytest.mark.parametrize("between", [lambda fleet: None, restart, rebuild])
def test_what_is_freed_is_held_for_it_also_under_a_new_leader(between):
    fleet = full()
    fleet.send(spread(3, "big"))
    turn_over(fleet, range(3), between)
    assert (totals(fleet, "big", "new0", "new1", "new2"), fleet["big"].time) == ([3, 0, 0, 0], 300)
    assert "room that is freed is held for shop/big" in fleet.history("new0")[0].message


def test_its_time_of_waiting_outlasts_an_update_and_a_rebuild():
    fleet = full(after=150)
    fleet.send(spread(4, "big"))
    fleet.until(100)
    fleet.send(spread(1, "big", cpu=2))
    rebuild(fleet)
    turn_over(fleet, range(2))
    assert totals(fleet, "big", "new0") == [1, 0]


def test_it_starves_without_that():
    fleet = full(after=0)
    fleet.send(spread(3, "big"))
    turn_over(fleet, range(4))
    assert totals(fleet, "big") == [0]


def test_nothing_is_held_for_what_could_never_fit_and_the_next_gets_its_turn():
    fleet = full()
    fleet.send(spread(5, "huge"), spread(2, "big"))
    turn_over(fleet, range(3))
    assert totals(fleet, "huge", "big", "new0") == [0, 2, 1]


def test_no_more_is_held_than_it_needs():
    fleet = full(cluster("a"), node("n1"), node("n2"), small=8)
    fleet.send(spread(1, "big", cpu=4))
    fleet.until(100)
    on = {name: [n for n in range(8) if name in fleet.nodes(f"s{n}")] for name in ("n1", "n2")}
    turn_over(fleet, [*on["n1"][:2], on["n2"][0]])
    assert sum(totals(fleet, *(f"new{number}" for number in [*on["n1"][:2], on["n2"][0]]))) == 1


def test_it_gathers_its_room_from_wherever_that_is_freed():
    fleet = full(cluster("a", 4), cluster("b", 4), small=8)
    fleet.send(spread(4, "big"))
    turn_over(fleet, [number for number in range(8) if "a" in fleet.placed(f"s{number}")])
    assert fleet.placed("big") == {"a": 4}


@pytest.mark.parametrize("policy", ["Never", "PreemptLowerPriority"])
def test_a_higher_priority_takes_what_is_held_and_evicts_nobody(policy):
    fleet = full()
    fleet.send(spread(4, "big"))
    turn_over(fleet, range(2))
    fleet.send(spread(2, "urgent", priority=1, preemptionPolicy=policy))
    assert (totals(fleet, "urgent"), fleet.engine.stats.preemptions) == ([2], 0)


def test_a_guarantee_goes_before_what_is_held_for_a_borrower():
    fleet = full()
    fleet.send(spread(4, "big"), team("blue", 2))
    turn_over(fleet, range(2))
    fleet.send(spread(2, "own", namespace="blue"))
    assert (totals(fleet, "own"), fleet.engine.stats.preemptions) == ([2], 0)


def test_the_room_is_let_go_with_its_holder():
    fleet = full()
    fleet.send(spread(4, "big"))
    turn_over(fleet, range(2))
    fleet.send(deleted(spread(4, "big")))
    assert totals(fleet, "new0", "new1") == [1, 1]


def test_each_pool_has_its_own_first_in_line():
    fleet = full(cluster("a", 2), cluster("b", 2))
    fleet.send(*(spread(2, f"big-{name}", on=[where(name=name)]) for name in "ab"))
    turn_over(fleet, range(4))
    assert totals(fleet, "big-a", "big-b") == [2, 2]


def test_it_tries_another_node_when_one_never_drains():
    fleet = Scenario(cluster("a"), node("n1"), spread(1, "for-ever"), queue={"reserveAfterSeconds": 10})
    fleet.send(node("n2"), spread(1, "big", cpu=4, priority=-1), spread(1, "s0", cpu=4, priority=0))
    for number in range(20):
        if totals(fleet, "big") == [1]:
            break
        fleet.until(fleet.simulation.now + 100)
        fleet.send(spread(1, f"s{number + 1}", cpu=2, priority=-1), spread(1, f"s{number}", cpu=2, priority=-1))
        fleet.send(deleted(spread(1, f"s{number - 1}")))
    assert fleet.nodes("big") == {"n2": 1}


def test_it_keeps_its_node_while_the_others_have_long_jobs_too():
    fleet = Scenario(cluster("a"), node("n1"), spread(1, "long"), queue={"reserveAfterSeconds": 10})
    fleet.send(node("n2"), spread(1, "longer", cpu=2), spread(1, "s0", cpu=2))
    [held_on] = fleet.nodes("long")
    fleet.send(spread(1, "big", cpu=4))
    for number in range(12):
        fleet.until(fleet.simulation.now + 100)
        fleet.send(deleted(spread(1, f"s{number}")), spread(1, f"s{number + 1}", cpu=2))
        assert held_on not in fleet.nodes(f"s{number + 1}")
    fleet.send(deleted(spread(1, "long")))
    assert fleet.nodes("big") == {held_on: 1}


def test_quota_is_held_within_its_namespace():
    fleet = full(cluster("a", 50), team("shop", hard={"cpu": 4}))
    fleet.send(spread(3, "big"), spread(5, "huge"))
    turn_over(fleet, range(3))
    assert totals(fleet, "big", "new0") == [3, 0]
    assert "quota that is freed is held for shop/big" in fleet.history("new0")[0].message


def test_explain_gives_the_place_in_line_and_what_is_held():
    fleet = full()
    fleet.send(spread(3, "big"))
    turn_over(fleet, range(2))
    assert explain(fleet.engine, "Subscription/shop/big").line == Line(1, 3, 200, {"fleet/a": 3}, 2)
    assert explain(fleet.engine, "Subscription/shop/new1").line == Line(3, 3, 0)
    assert explain(fleet.engine, "Subscription/shop/s3").line is None


def test_it_gets_its_turn_once_its_cap_is_raised():
    fleet = full(cluster("a", 4), team("red", hard={"cpu": 2}))
    fleet.send(spread(3, "big", namespace="red"))
    fleet.until(200)
    fleet.send(team("red", hard={"cpu": 4}))
    turn_over(fleet, range(3))
    assert totals(fleet, "big") == [3]


@pytest.mark.parametrize("replicas", [2, 4])
def test_a_guarantee_goes_before_the_quota_that_is_held_for_a_borrower(replicas):
    fleet = full(cluster("a", 12), team("blue", 8, hard={"cpu": 12}), small=12)
    fleet.send(spread(10, "big", namespace="blue"))
    fleet.until(100)
    fleet.send(spread(replicas, "own", namespace="blue"))
    fleet.until(200)
    assert totals(fleet, "own") == [replicas]


def test_waking_ends_when_only_held_quota_keeps_one_beyond_its_guarantee():
    def blue(replicas, name, on):
        return spread(replicas, name, namespace="blue", on=[where(name=on)], preemptionPolicy="Never")

    fleet = full(cluster("a", 4), team("blue", 5, hard={"cpu": 20}))
    fleet.send(cluster("b", 1), blue(2, "too-large", "b"), blue(4, "big", "a"))
    fleet.until(100)
    for name in "first", "second":
        fleet.send(blue(1, name, "b"))
        fleet.send(deleted(blue(1, name, "b")))
    assert (totals(fleet, "too-large", "big"), fleet.engine.next_timer()) == ([0, 0], None)


@pytest.mark.parametrize("strategy", [static, binpack])
def test_a_rebalance_moves_nothing_for_what_is_held(strategy):
    fleet = full(cluster("a", 4), cluster("b", 4), strategy(4, policy={"moves": "Auto"}), small=0)
    fleet.send(spread(4, "big", on=[where(name=min(fleet.placed()))]))
    fleet.until(100)
    assert fleet.send(rebalance()) + fleet.until(1000) == []


def test_what_runs_gets_its_node_when_a_cluster_begins_to_report_them():
    fleet = full(cluster("a", 4), small=2)
    fleet.send(spread(4, "big"))
    fleet.until(100)
    fleet.send(node("n1"))
    assert fleet.nodes("s0") == fleet.nodes("s1") == {"n1": 1}


def test_a_new_resource_name_while_room_is_held():
    fleet = full()
    fleet.send(spread(4, "big"))
    turn_over(fleet, range(1))
    state = fleet.engine.state
    state.describe(state.subscriptions["Subscription/shop/new0"])
    fleet.send(spread([feed(1, more={GPU: 1})], "new"))
    assert state.describe(state.subscriptions["Subscription/shop/new"]).table.shape == state.fleet.ledger.table.shape
    assert fleet["new"].reason == "InsufficientCapacity"
