"""Guarantees, borrowing, priority within a quota, and the ceiling on priorities."""

import pytest

from subsched.explain.quotas import quota_report
from subsched.explain.verdicts import explain
from subsched.model.reports import QuotaResource
from subsched.placement.preemption.search import VictimSearch
from tests.engine.moves.scene import rebuild, restart
from tests.engine.teams.scene import gang, team, totals
from tests.scenario import GPU, Scenario, cluster, deleted, feed, node, spread, where


def red(replicas, name="r", **spec):
    return spread(replicas, name, namespace="red", **spec)


def blue(replicas, name="b", **spec):
    return spread(replicas, name, namespace="blue", **spec)


def settled(fleet, *documents):
    fleet.send(*documents)
    fleet.until(fleet.simulation.now + 1000)
    return fleet


@pytest.mark.parametrize("priority", [9, 2**31 - 1])
@pytest.mark.parametrize(("wanted", "expected"), [(4, [6, 4]), (5, [5, 5]), (6, [10, 0])])
def test_one_within_its_guarantee_takes_back_whatever_the_priorities(priority, wanted, expected):
    fleet = Scenario(cluster("a", 10), team("red", 5), team("blue", 5), red(10, priority=priority))
    assert totals(settled(fleet, blue(wanted)), "r", "b") == expected
    assert restart(fleet) == rebuild(fleet) == []


@pytest.mark.parametrize(("wanted", "expected"), [(4, [6, 4]), (5, [10, 0])])
def test_priority_takes_only_what_is_borrowed(wanted, expected):
    fleet = Scenario(cluster("a", 10), team("red", 6), red(10))
    assert totals(settled(fleet, blue(wanted, priority=9)), "r", "b") == expected


def test_explain_says_what_guarantees_keep_from_it():
    fleet = settled(Scenario(cluster("a", 10), team("red", 6), team("blue", 2), red(10)), blue(5, priority=9))
    assert explain(fleet.engine, "Subscription/blue/b").fixes[:2] == [
        "what it would have to evict is within other namespaces' guarantees",
        "it would take blue 3 cpu beyond its guarantee, so it takes nothing back",
    ]


@pytest.mark.parametrize(("wanted", "expected"), [(3, [5, 4]), (7, [2, 3])])
def test_the_largest_borrower_gives_first(wanted, expected):
    teams = team("red", 2), team("shop", 2), team("blue", 8)
    fleet = Scenario(cluster("a", 12), *teams, red(8, priority=9), spread(4))
    assert totals(settled(fleet, blue(wanted)), "r", "web", "b") == [*expected, wanted]


def test_a_namespace_without_a_guarantee_borrows_all_that_it_holds():
    fleet = Scenario(cluster("a", 4), team("blue", 4), red(4, priority=9))
    assert totals(settled(fleet, blue(4)), "r", "b") == [0, 4]
    assert "takes back borrowed room" in fleet["r"].message


def test_what_uses_no_guaranteed_resource_is_neither_protected_nor_entitled():
    teams = [team(namespace) | {"spec": {"guaranteed": {GPU: 4}}} for namespace in ("red", "blue")]
    fleet = Scenario(cluster("a", 4, more={GPU: 8}), *teams, red(4))
    assert totals(settled(fleet, blue(2)), "r", "b") == [4, 0]
    assert totals(settled(fleet, blue([feed(2, more={GPU: 1})])), "r", "b") == [2, 2]


def test_it_takes_back_where_it_can_use_the_room():
    nodes = [node(f"n{number}") for number in range(3)]
    fleet = Scenario(cluster("a"), *nodes, team("red", 8), team("blue", 4), *(red(1, f"r{n}") for n in range(12)))
    settled(fleet, blue(1, cpu=4))
    assert (totals(fleet, "b"), sum(totals(fleet, *(f"r{n}" for n in range(12))))) == ([1], 8)


def test_a_gang_that_straddles_a_guarantee_yields_to_a_guarantee_and_not_to_priority():
    fleet = Scenario(cluster("a", 10), team("red", 5), gang(10, "r", namespace="red"))
    assert totals(settled(fleet, blue(2, priority=9)), "r", "b") == [10, 0]
    assert totals(settled(fleet, team("blue", 5)), "r", "b") == [0, 2]


def test_nothing_is_evicted_that_could_come_back_within_its_guarantee():
    held = red(2, "small"), gang(6, "big", namespace="red")
    fleet = Scenario(cluster("a", 10), team("red", 5), team("blue", 9), *held)
    assert totals(settled(fleet, blue(9)), "small", "big", "b") == [2, 6, 0]


def test_it_is_woken_when_its_namespace_falls_within_its_guarantee():
    fleet = Scenario(cluster("a", 4), cluster("b", 4), team("blue", 4), blue(4, "old", on=[where(name="a")]), red(4))
    settled(fleet, blue(3, on=[where(name="b")]))
    assert totals(settled(fleet, deleted(blue(4, "old"))), "b") == [3]


def test_it_is_woken_when_another_begins_to_borrow():
    fleet = Scenario(cluster("a", 4), cluster("b", 4), team("red", 4), red(4, on=[where(name="a")]))
    assert totals(settled(fleet, blue(2, priority=9, on=[where(name="a")])), "b") == [0]
    assert totals(settled(fleet, red(2, "more")), "b") == [2]


def test_what_is_not_ours_to_move_is_not_taken_back():
    fleet = Scenario(cluster("a", 4), team("blue", 4), red(4))
    fleet.send(red(4, schedulerName="other"))
    assert totals(settled(fleet, blue(4)), "r", "b") == [4, 0]


@pytest.mark.parametrize(
    ("allowed", "priority", "expected"), [(True, 9, [5, 3]), (True, 0, [8, 0]), (False, 9, [8, 0])]
)
def test_priority_within_a_quota(allowed, priority, expected):
    fleet = Scenario(
        cluster("a", 50), team("red", hard={"cpu": 8}, preemptWithin=allowed), red(8), blue(8, priority=-1)
    )
    assert totals(settled(fleet, red(3, "high", priority=priority)), "r", "high", "b") == [*expected, 8]
    assert restart(fleet) == rebuild(fleet) == []


def test_a_victim_for_quota_also_gives_the_room():
    fleet = Scenario(cluster("a", 8), team("red", hard={"cpu": 4}, preemptWithin=True), red(4), blue(4, priority=-1))
    assert totals(settled(fleet, red(3, "high", priority=9), blue(4, priority=1)), "r", "high", "b") == [1, 3, 4]


def test_nothing_is_evicted_for_what_the_quota_could_never_hold():
    fleet = Scenario(cluster("a", 50), team("red", hard={"cpu": 8}, preemptWithin=True), red(8))
    assert totals(settled(fleet, red(9, "high", priority=9)), "r", "high") == [8, 0]


def test_a_priority_above_the_ceiling_counts_as_the_ceiling():
    fleet = Scenario(cluster("a", 4), red(4, priority=50), team("red", maxPriority=100), maxPriority=10)
    assert totals(settled(fleet, blue(4, priority=1000)), "r", "b") == [4, 0]
    assert totals(settled(fleet, team("blue", maxPriority=51)), "r", "b") == [0, 4]


def test_lowering_the_ceiling_exposes_what_runs():
    fleet = Scenario(cluster("a", 4), red(4, priority=50), blue(4, priority=20))
    assert totals(settled(fleet, team("red", maxPriority=10)), "r", "b") == [0, 4]


def test_the_report_of_a_team():
    fleet = Scenario(cluster("a", 8), team("red", 5, hard={"cpu": 20}), red(7), red(3, "second"), red(3, "third"))
    report = quota_report(fleet.engine, "red")
    assert (report.resources["cpu"], report.waiting) == (QuotaResource(7000, 5000, 20000, 2000, 6000), 2)
    fleet.send(deleted(red(7)))
    assert quota_report(fleet.engine, "red").resources["cpu"] == QuotaResource(6000, 5000, 20000, 1000, 0)


def gpu_team(namespace, gpus, cpu=None, **spec):
    return team(namespace) | {"spec": {"guaranteed": {GPU: gpus} | ({"cpu": cpu} if cpu else {})} | spec}


def with_gpu(replicas, **settings):
    return feed(replicas, more={GPU: 1}, **settings)


@pytest.mark.parametrize("feeds", [[feed(4, 2)], [feed(1, 2), feed(3, 2, name="workers")]])
def test_what_may_be_taken_back_is_taken_on_clusters_that_go_together(feeds):
    nodes = [node(f"{name}{number}", 2, of=name) for name in "ab" for number in range(4)]
    borrowers = [red(1, f"r{number}", cpu=2) for number in range(8)]
    fleet = Scenario(cluster("a"), cluster("b"), *nodes, team("red", 8), team("blue", 8), *borrowers)
    settled(fleet, gang(feeds, namespace="blue", limits={"maxClusters": 1}))
    assert (list(fleet.placed().values()), fleet.engine.stats.preemptions) == ([4], 4)


def test_a_feed_that_nothing_protects_is_not_taken_back_for_ever():
    job = blue([feed(1, name="launcher"), with_gpu(2, cpu=0)])
    fleet = Scenario(cluster("a", 1, more={GPU: 2}), gpu_team("blue", 2), job)
    assert totals(settled(fleet, red(1, priority=9)), "r", "b") == [1, 2]
    assert fleet.engine.stats.preemptions == 1


@pytest.mark.parametrize("terms", [{}, {"hard": {"cpu": 2}, "preemptWithin": True}])
def test_guaranteed_work_does_not_give_way_to_its_own_that_nothing_protects(terms):
    fleet = Scenario(cluster("a", 2, more={GPU: 2}), gpu_team("blue", 2, **terms), blue([with_gpu(2)]))
    settled(fleet, blue(2, "plain", priority=1), red(2, priority=9))
    assert (totals(fleet, "b", "plain", "r"), fleet.engine.stats.preemptions) == ([2, 0, 0], 0)


@pytest.mark.parametrize(("victim", "expected"), [(with_gpu(1), [0, 1]), (feed(1), [1, 0])])
def test_a_borrower_evicts_only_those_of_its_own_that_could_not_outlast_it(victim, expected):
    fleet = Scenario(cluster("a", 1, more={GPU: 4}), gpu_team("blue", 1, cpu=4), blue([victim]))
    assert totals(settled(fleet, blue([feed(1, more={GPU: 2})], "high", priority=1)), "b", "high") == expected


def test_a_search_in_slices_ends_although_a_round_only_rules_victims_out():
    held = gang(6, "big", namespace="red"), red(2, priority=1)
    fleet = Scenario(cluster("a"), team("red", 6), *held)
    fleet.send(spread([feed(1), feed(1, name="second")], priority=9, preemptionPolicy="Never"))
    problem, search = (
        fleet.engine.state.describe(fleet.engine.state.subscriptions["Subscription/shop/web"]),
        VictimSearch(),
    )
    assert any(search.advance(problem, work=0) for _ in range(10))
    assert search.found is not None
