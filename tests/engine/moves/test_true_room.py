"""Reports that lag or leave things out, usage that spikes, and clusters that shrink, fall silent or return."""

import pytest

from subsched.engine import Engine
from subsched.engine.simulation import Simulation
from subsched.explain.holdings import overcommitted_clusters
from subsched.explain.listings import cluster_report
from tests.engine.moves.scene import cause, rebuild, restart, shown, story
from tests.scenario import (
    Scenario,
    binpack,
    cluster,
    deleted,
    events,
    feed,
    node,
    quota,
    replicated,
    running,
    spread,
    static,
    where,
)

each_recovery = pytest.mark.parametrize("recover", [restart, rebuild])


def unlisted(name):
    return cluster(name) | {"status": {}}


def test_a_report_from_before_the_replicas_started_frees_nothing():
    fleet = Scenario(cluster("a", 10, used=5), spread(5), spread(5, "next"))
    fleet.until(10)
    fleet.send(cluster("a", 10, used=5))
    assert fleet.placed("next") == {}
    fleet.until(300)
    assert fleet.placed("next") == {}  # foreign load changes only at a report
    fleet.send(cluster("a", 10, used=5))
    assert fleet.placed("next") == {"a": 5}


def test_only_the_added_replicas_are_young():
    fleet = Scenario(cluster("a", 10, used=3), spread(5))
    fleet.until(1000)
    fleet.send(spread(6))
    fleet.send(cluster("a", 10, used=6), spread(3, "three"), spread(1, "one"))  # at most 1 is foreign
    assert (fleet.placed("three"), fleet.placed("one")) == ({"a": 3}, {})


def test_young_replicas_that_were_given_up_explain_nothing():
    fleet = Scenario(cluster("a", 10, used=3), spread(2))
    fleet.until(1000)
    fleet.send(spread(6))
    fleet.send(spread(2))
    fleet.send(cluster("a", 10, used=2), spread(8, "rest"))
    assert fleet.placed("rest") == {"a": 8}


@each_recovery
def test_a_lagging_report_frees_nothing_after_a_restart(recover):
    fleet = Scenario(cluster("a", 10, used=5), spread(5), spread(5, "next"))
    fleet.until(10)
    recover(fleet)
    fleet.send(cluster("a", 10, used=5))
    fleet.until(100)
    assert fleet.placed("next") == {}


@each_recovery
@pytest.mark.parametrize("report", [unlisted("a"), cluster("a") | {"status": {"allocatable": {"memory": "1Ti"}}}])
def test_capacity_that_was_known_stays_in_force(recover, report):
    fleet = Scenario(cluster("a", 4))
    fleet.send(report)
    recover(fleet)
    fleet.send(spread(5), spread(4, "fits"))
    assert (fleet.placed(), fleet.placed("fits")) == ({}, {"a": 4})


@each_recovery
def test_a_cluster_whose_last_node_goes_has_no_room(recover):
    fleet = Scenario(unlisted("a"), node("n1"))
    fleet.send(deleted(node("n1")))
    recover(fleet)
    fleet.send(spread(1))
    assert fleet.placed() == {}


def test_known_capacity_is_recorded_only_while_the_reports_lack_it():
    fleet = Scenario(cluster("a", 4))
    assert fleet.engine.take_events() == []
    fleet.send(unlisted("a"))
    recorded = b'{"kind":"KnownCapacity","cluster":"fleet/a","allocatable":{"cpu":"4"}}'
    assert fleet.engine.take_events() == [("KnownCapacity/fleet/a", recorded)]
    fleet.send(unlisted("a"))
    assert fleet.engine.take_events() == []
    fleet.send(cluster("a", 6))
    assert fleet.engine.take_events() == [("KnownCapacity/fleet/a", None)]


def test_a_cluster_that_is_deleted_takes_its_capacity_with_it():
    fleet = Scenario(cluster("a", 4))
    fleet.send(deleted(cluster("a")))
    fleet.send(unlisted("a"), spread(50))
    assert fleet.placed() == {"a": 50}


def test_a_cluster_that_never_reported_may_be_given_no_room():
    fleet = Scenario(unlisted("a"), spread(5), unreportedCapacity="None")
    assert fleet.placed() == {}
    fleet.send(cluster("a"))
    assert fleet.placed() == {"a": 5}


def spiking(wanted):
    fleet = Scenario(cluster("a", 10), spread(5, "low"))
    fleet.until(1000)
    fleet.send(cluster("a", 10, used=8), spread(wanted, priority=1))
    return fleet


@pytest.mark.parametrize(("wanted", "left"), [(5, 2), (6, 1)])
@pytest.mark.parametrize("recover", [restart, lambda _: None])
def test_nothing_is_evicted_for_usage_until_it_has_lasted(wanted, left, recover):
    fleet = spiking(wanted)
    fleet.until(1100)
    recover(fleet)
    fleet.until(2000)
    assert story(fleet, "low") == [(1300, f"a={left}")]
    assert fleet.placed() == {"a": wanted}


def test_a_spike_that_passes_evicts_nothing():
    fleet = spiking(5)
    fleet.until(1100)
    fleet.send(cluster("a", 10, used=5))
    fleet.until(2000)
    assert (story(fleet, "low"), story(fleet)) == ([], [(1100, "a=5")])


def test_usage_that_keeps_rising_puts_a_preemption_off_only_once():
    fleet = spiking(4)
    for time, used in (1200, 8.2), (1290, 8.4):
        fleet.until(time)
        fleet.send(cluster("a", 10, used=used))
    fleet.until(1300)
    assert story(fleet, "low") == [(1300, "a=2")]


def test_a_spike_elsewhere_delays_no_preemption():
    fleet = Scenario(cluster("a", 4), cluster("b", 1), spread(4, "low", on=[where(name="a")]))
    fleet.send(cluster("b", 1, used=0.5), spread(2, cpu=2, priority=1))
    assert fleet.state() == ("Unschedulable", "Nominated")


def shrinking(room_elsewhere):
    fleet = Scenario(cluster("a", 10), spread(4, "high", priority=1), spread(4, "low"))
    fleet.until(10)
    fleet.send(cluster("a", 3), cluster("b", room_elsewhere))
    return fleet


@pytest.mark.parametrize("recover", [restart, lambda _: None])
def test_a_shrunk_cluster_sheds_its_excess_lowest_priority_first(recover):
    fleet = shrinking(10)
    fleet.until(200)
    recover(fleet)
    fleet.until(1000)
    assert (story(fleet, "low"), story(fleet, "high")) == ([(310, "b=4")], [(310, "a=3 b=1")])
    assert cause(fleet["low"]) == "Shrunk a"


def test_it_sheds_as_far_as_there_is_room_and_goes_on_when_there_is_more():
    fleet = shrinking(3)
    fleet.until(1000)
    assert (fleet.placed("low"), fleet.state("low")) == ({"a": 1, "b": 3}, ("Scheduled", "Scheduled"))
    fleet.send(cluster("b", 4))
    fleet.until(2000)
    assert (fleet.placed("low"), fleet.placed("high")) == ({"b": 4}, {"a": 4})


def test_a_cluster_that_grows_back_in_time_sheds_nothing():
    fleet = shrinking(10)
    fleet.until(300)
    fleet.send(cluster("a", 8))
    assert fleet.until(2000) == []


def test_what_must_stay_on_one_cluster_is_shed_whole():
    fleet = Scenario(cluster("a"), binpack(4, limits={"maxClusters": 1}))
    fleet.send(cluster("a", 3), cluster("b"))
    fleet.until(1000)
    assert story(fleet)[-1] == (300, "b=4")


@pytest.mark.parametrize("strategy", [spread, static])
@pytest.mark.parametrize("recover", [restart, lambda _: None])
def test_the_first_back_from_an_outage_takes_nothing(strategy, recover):
    fleet = Scenario(*(cluster(name, 20) for name in "abc"), strategy(9))
    fleet.send(*(cluster(name, 20, ready=False) for name in "abc"))
    for time, name in (600, "a"), (620, "b"), (640, "c"):
        fleet.until(time)
        fleet.send(cluster(name, 20))
        recover(fleet)
    fleet.until(5000)
    assert {shown(decision) for decision in fleet.history()} == {"a=3 b=3 c=3"}


def test_growth_may_go_where_a_failover_must_wait():
    fleet = Scenario(cluster("a"), cluster("b"), spread(4))
    fleet.send(cluster("a", ready=False), cluster("b", ready=False))
    fleet.until(600)
    fleet.send(cluster("b"), spread(5))
    fleet.until(2000)
    assert story(fleet) == [(600, "a=2 b=3"), (900, "b=5")]
    assert cause(fleet["web"]) == "Failover a"


def test_a_sub_group_replaces_a_member_once_it_can():
    fleet = Scenario(cluster("a"), cluster("b"), replicated(3, on=[where(keep=2)], schedulingBySubGroup=True))
    fleet.send(cluster("a", ready=False), cluster("c", 2))
    fleet.until(1000)
    fleet.send(cluster("c", 3))
    assert story(fleet) == [(1000, "b=3 c=3")]


def test_a_silent_cluster_is_not_ready_until_it_reports():
    fleet = Scenario(cluster("a"), cluster("b"), spread(4), staleSeconds=120)
    for time in range(100, 500, 100):
        fleet.until(time)
        fleet.send(cluster("b"))
        fleet.restart() if time == 200 else None
    fleet.until(450)
    assert story(fleet) == [(420, "b=4")]
    fleet.send(cluster("a"), spread(1, "next", on=[where(name="a")]))
    assert fleet.placed("next") == {"a": 1}


def test_silence_is_not_counted_while_no_leader_runs():
    fleet = Scenario(cluster("a"), staleSeconds=120)
    fleet.simulation.now = 5000
    fleet.restart()
    fleet.until(5100)
    fleet.send(spread(1))
    assert fleet.placed() == {"a": 1}


@pytest.mark.parametrize("loss", [deleted(cluster("a")), cluster("a", ready=False)])
def test_replacing_needs_no_quota(loss):
    fleet = Scenario(cluster("a", 20), cluster("b", 20), quota(cpu=10), spread(10))
    fleet.send(quota(cpu=4))
    fleet.send(loss)
    fleet.until(1000)
    fleet.send(spread(11))
    assert (fleet.placed(), fleet.state()) == ({"b": 10}, ("Partial", "QuotaExceeded"))


@each_recovery
def test_it_gets_back_to_what_it_held_whenever_room_appears(recover):
    fleet = Scenario(cluster("a", 5), cluster("b", 5), quota(cpu=10), spread(10))
    fleet.send(quota(cpu=4), deleted(cluster("a")))
    fleet.until(100)
    recover(fleet)
    fleet.send(cluster("c", 3))
    fleet.send(cluster("d", 9), spread(1, "new"))
    assert (fleet.placed(), fleet["web"].owed) == ({"b": 5, "c": 3, "d": 2}, None)
    assert fleet.state("new") == ("Unschedulable", "QuotaExceeded")


def test_what_outgrows_its_cluster_moves_now_or_when_room_appears():
    fleet = Scenario(cluster("a", 6), binpack(4, limits={"maxClusters": 1}))
    fleet.send(cluster("b", 11), binpack(12, limits={"maxClusters": 1}))
    fleet.until(100)
    fleet.send(cluster("b", 12))
    assert story(fleet) == [(0, "a=6"), (100, "b=12")]
    assert cause(fleet["web"]) == "Outgrown a"


def test_it_moves_as_few_replicas_as_it_takes():
    fleet = Scenario(cluster("a", 5), cluster("b", 2), spread(7, limits={"maxClusters": 2}))
    fleet.send(cluster("c", 9), cluster("d", 9), spread(12, limits={"maxClusters": 2}))
    assert fleet.placed()["a"] == 5
    assert fleet.state() == ("Scheduled", "Scheduled")


def test_a_feed_makes_way_for_another():
    fleet = Scenario(cluster("a", 4), spread([feed(2), feed(0, 3, name="big")]))
    fleet.send(cluster("b", 2), spread([feed(2), feed(1, 3, name="big")]))
    assert list(fleet["web"].replicas.values()) == [[1, 1], [1, 0]]


def test_a_first_capacity_below_what_was_promised_is_shed():
    fleet = Scenario(unlisted("a"), spread(10))
    fleet.send(cluster("a", 4), cluster("b", 20))
    fleet.until(1000)
    assert story(fleet) == [(300, "a=4 b=6")]


@pytest.mark.parametrize("room", [[cluster("a", 4)], [unlisted("a"), node("n1")]])
def test_what_was_adopted_beyond_a_first_report_is_not(room):
    fleet = Scenario(cluster("b", 20), running(spread(10), a=10))
    fleet.send(*room)
    fleet.until(200)
    fleet.restart()
    fleet.until(1000)
    assert fleet.placed() == {"a": 10}


def test_nothing_is_shed_back_and_forth_between_nodes_that_have_room():
    def tenant(name):
        return spread(4, f"on-{name}", on=[where(name=name)], policy={"moves": "Never"})

    fleet = Scenario(cluster("a"), cluster("b"), node("n1"), node("n1", of="b"), tenant("a"), tenant("b"))
    fleet.send(node("n2", 1), node("n2", 1, of="b"), spread(1))
    fleet.send(node("n1", 1), node("n1", 1, of="b"))
    assert fleet.until(5000) == []


def test_a_sub_group_of_one_leaves_a_shrunk_cluster_whole():
    fleet = Scenario(cluster("a"), static(4, on=[where(keep=1)], schedulingBySubGroup=True))
    fleet.send(cluster("a", 3), cluster("b"))
    fleet.until(1000)
    assert story(fleet)[-1] == (300, "b=4")


@pytest.mark.parametrize("order", [1, -1])
def test_a_standby_that_lost_a_report_to_compaction_believes_the_record(order):
    engine = Engine(following=True)
    later = [unlisted("a"), {"kind": "KnownCapacity", "cluster": "fleet/a", "allocatable": {"cpu": 4}}]
    for event in events(cluster("a", 10), *later[::order]):
        engine.apply(event)
    engine.lead()
    assert (cluster_report(engine, "fleet/a").resources["cpu"].allocatable, engine.take_events()) == (4000, [])


def test_a_record_that_a_deposed_leader_wrote_late_is_not_believed():
    engine = Engine(following=True)
    stale = {"kind": "KnownCapacity", "cluster": "fleet/a", "allocatable": {"cpu": 13}, "reportedAt": 1}
    for event in events(cluster("a", 10) | {"time": 2}, stale, unlisted("a")):
        engine.apply(event)
    engine.lead()
    assert cluster_report(engine, "fleet/a").resources["cpu"].allocatable == 10_000


def test_what_it_holds_fails_over_although_all_that_it_asks_for_has_no_room():
    fleet = Scenario(cluster("a", 1), spread(1, limits={"maxClusters": 1}))
    fleet.send(spread(2, limits={"maxClusters": 1}), cluster("a", 1, ready=False), cluster("b", 1))
    fleet.until(1000)
    assert fleet.placed() == {"b": 1}


def test_a_sub_group_that_gives_up_its_member_preempts_on_another():
    def copy(replicas):
        return replicated(replicas, on=[where(keep=1)], schedulingBySubGroup=True, priority=5)

    fleet = Scenario(cluster("a", 4), spread(4, "peer", on=[where(name="a")], priority=5), copy(0))
    fleet.send(cluster("b", 4), spread(4, "low", on=[where(name="b")]))
    fleet.send(copy(3))
    fleet.until(100)
    assert fleet.placed() == {"b": 3}


@pytest.mark.parametrize("recover", [Scenario.send, restart])
@pytest.mark.parametrize("joins_first", [True, False])
def test_a_node_that_shrinks_is_relieved_although_its_cluster_has_enough(joins_first, recover):
    fleet = Scenario(unlisted("a"), node("n0", 8), spread(8))
    fleet.send(*[node("n1", 4)] * joins_first)
    fleet.send(node("n1", 4), node("n0", 4))
    assert cluster_report(fleet.engine, "fleet/a").excess == {"cpu": 4000}
    assert overcommitted_clusters(fleet.engine.state) == 1
    fleet.until(299)
    assert recover(fleet) == []
    fleet.until(300)
    assert (fleet.nodes(), cause(fleet["web"])) == ({"n0": 4, "n1": 4}, "Shrunk a")
    assert overcommitted_clusters(fleet.engine.state) == 0


def test_only_the_replicas_on_the_node_that_shrank_are_shed():
    fleet = Scenario(unlisted("a"), node("n0"), spread(4, "low"))
    fleet.send(node("n1"), spread(4, priority=1))
    fleet.send(cluster("b"), node("n0", used=2), node("n1", 3))
    fleet.until(1000)
    assert (fleet.placed("low"), fleet.placed()) == ({"a": 4}, {"a": 3, "b": 1})


def test_a_node_that_shrinks_again_after_its_excess_had_gone_starts_a_new_wait():
    fleet = Scenario(unlisted("a"), node("n0", 8), spread(8))
    fleet.send(cluster("b"), node("n0", 6))
    fleet.send(spread(6))
    fleet.until(200)
    fleet.send(node("n0", 4))
    fleet.until(1000)
    assert (fleet["web"].time, fleet.placed()) == (500, {"a": 4, "b": 2})


def test_shedding_waits_for_a_division_that_is_due_and_swaps_no_nodes():
    small, late = cluster("s", 1), cluster("l", 1, ready=False)
    fleet = Scenario(cluster("a", 8), cluster("n", 99), node("n3", 2, of="n"), small, late, static(5))
    fleet.send(node("n2", 8, of="n"))
    fleet.until(10)
    fleet.send(cluster("a", 1))
    fleet.until(309)
    fleet.simulation.now = 311
    fleet.send(cluster("l", 1))
    fleet.until(2000)
    assert fleet.nodes() == {"n3": 2}


def test_a_divided_sub_group_that_is_stranded_keeps_its_phase():
    member = binpack(2)
    member["spec"]["schedulingBySubGroup"] = True
    member["spec"]["subscribers"][0]["subGroupStrategy"] = {"minClusters": 1}
    fleet = Scenario(cluster("a", 8), member)
    fleet.send(cluster("a", 8, ready=False))
    assert fleet.until(1000) == []
    fleet.send(cluster("b", 8))
    fleet.until(2000)
    assert fleet.placed() == {"b": 2}


@pytest.mark.parametrize("replicas", [5, 7, 11])
def test_a_failover_beside_a_new_division_swaps_no_nodes(replicas):
    others = cluster("s", 2), cluster("l", 8, ready=False)
    fleet = Scenario(cluster("a", 8), cluster("n", 99), node("n3", 8, of="n"), *others, static(replicas))
    fleet.send(node("n2", 16, of="n"))
    before = fleet.nodes()["n3"]
    fleet.until(10)
    fleet.send(cluster("a", 8, ready=False))
    fleet.until(11)
    fleet.simulation.now = 1000
    fleet.send(cluster("l", 8))
    fleet.until(3000)
    assert fleet.nodes()["n3"] == min(before, fleet.placed()["n"])


def test_a_cluster_that_had_shrunk_sheds_after_a_restart_that_finds_no_notes():
    fleet = Scenario(cluster("a", 8), spread(8))
    fleet.send(cluster("a", 4), cluster("b", 8))
    snapshot = fleet.engine.snapshot() | {"notes": {}}
    fleet.simulation = Simulation(fleet.config, trace=True, snapshot=snapshot, now=10)
    fleet.until(1000)
    assert fleet.placed() == {"a": 4, "b": 4}


def test_a_cluster_that_is_deleted_and_at_once_back_smaller_has_shrunk():
    fleet = Scenario(cluster("a", 8), spread(8))
    fleet.send(deleted(cluster("a")), cluster("a", 4), cluster("b", 8))
    fleet.until(1000)
    assert fleet.placed() == {"a": 4, "b": 4}
