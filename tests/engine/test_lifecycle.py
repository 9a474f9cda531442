"""Identity, feeds, adoption, profiles, and the limits that only the engine can check."""

from itertools import permutations

import pytest

from subsched.engine import Engine
from subsched.engine.simulation import Simulation
from subsched.model.errors import InvalidInput
from tests.scenario import (
    WEB,
    Scenario,
    binpack,
    cluster,
    deleted,
    events,
    feed,
    identified,
    profiles,
    replicated,
    running,
    spread,
    static,
    where,
)


def deployment(replicas, cpu):
    template = {"spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}}
    metadata = {"namespace": "shop", "name": "web"}
    return {"kind": "Deployment", "metadata": metadata, "spec": {"replicas": replicas, "template": template}}


def inventory(*feeds):
    return {"kind": "FeedInventory", "metadata": {"namespace": "shop", "name": "web"}, "spec": {"feeds": feeds}}


def test_revisions_count_changes_alone():
    fleet = Scenario(cluster("a"), spread(1))
    for change in spread(1), cluster("a", used=1), spread(2), spread(2), deleted(spread(2)), deleted(spread(2)):
        fleet.send(change)
    assert [(d.revision, d.phase) for d in fleet.history()] == [(1, "Scheduled"), (2, "Scheduled"), (3, "Deleted")]
    assert (fleet["web"].reason, fleet.placed()) == ("Deleted", {})


def test_a_lower_generation_and_a_delete_of_another_uid_are_ignored():
    fleet = Scenario(cluster("a"), identified(spread(2), "u", 5))
    assert fleet.send(identified(spread(7), "u", 4), deleted(identified(spread(2), "earlier"))) == []
    [decision] = fleet.send(identified(spread(2), "u", 6))
    assert (decision.observed_generation, fleet.placed()) == (6, {"a": 2})


def test_a_new_uid_is_a_new_object_and_the_old_ones_room_is_freed_once():
    fleet = Scenario(cluster("a", 8), identified(spread(6), "old", 9))
    fleet.send(identified(spread(5), "new", 1), spread(3, "fits"), spread(1, "over"))
    assert (fleet["web"].uid, fleet["web"].revision, fleet.placed()) == ("new", 1, {"a": 5})
    assert (fleet.placed("fits"), fleet.placed("over")) == ({"a": 3}, {})


def test_a_count_comes_from_the_feed_then_the_inventory_then_the_workload():
    fleet = Scenario(cluster("a"), spread([feed()]))
    assert fleet.state() == ("Unschedulable", "WaitingForFeeds")
    steps = [
        (deployment(1, "250m"), 1, "250m"),
        (inventory(feed(2, "500m")), 2, "500m"),
        (deployment(4, 2), 2, "500m"),
        (spread(3), 3, "1"),
        (spread([feed()]), 2, "500m"),
        (deleted(inventory()), 4, "2"),
    ]
    for change, replicas, cpu in steps:
        fleet.send(change)
        assert (fleet.placed(), fleet["web"].requests[WEB]["cpu"]) == ({"a": replicas}, cpu)


def test_while_a_count_is_unknown_dividing_keeps_what_it_holds_and_replication_does_not_wait():
    fleet = Scenario(cluster("a"), deployment(3, 1), spread([feed()]))
    fleet.send(deleted(deployment(3, 1)), replicated([feed()], "copy"))
    assert (fleet.placed(), fleet["web"].reason) == ({"a": 3}, "WaitingForFeeds")
    assert (fleet.placed("copy"), fleet["copy"].phase) == ({"a": 0}, "Scheduled")


@pytest.mark.parametrize("strategy", [static, spread, binpack])
def test_a_running_subscription_is_adopted_as_it_stands_and_reserves_its_room(strategy):
    fleet = Scenario(cluster("a", 4), cluster("b", 4), spread(3, "early"), running(strategy(6), b=5, a=1))
    assert (fleet.placed(), fleet["web"].phase) == ({"a": 1, "b": 5}, "Scheduled")
    assert fleet.placed("early") == {"a": 3}
    assert fleet.send(running(strategy(6), a=3, b=3)) == []


def test_adopted_replicas_are_not_counted_again_as_foreign_load():
    fleet = Scenario(cluster("a", 8, used=5))
    fleet.send(running(spread(4), a=4), spread(3, "fits"), spread(1, "over"))
    assert (fleet.placed("fits"), fleet.placed("over")) == ({"a": 3}, {})


def test_adoption_moves_nothing_in_whichever_order_the_objects_arrive():
    for arrivals in permutations([cluster("a"), cluster("b"), deployment(6, 1), running(static([feed()]), a=5, b=1)]):
        fleet = Scenario()
        for document in arrivals:
            fleet.send(document)
        fleet.until(1000)
        assert {tuple(decision.replicas[WEB]) for decision in fleet.history()} == {(5, 1)}
        assert fleet["web"].reason == "Scheduled"


def test_replicas_adopted_on_a_cluster_that_never_reports_fail_over():
    fleet = Scenario(cluster("a"), running(spread(3), a=1, unseen=2))
    [moved] = fleet.until(1000)
    assert (moved.time, fleet.placed()) == (300, {"a": 3})


def test_each_profile_scores_in_its_own_way_on_the_same_books():
    packed = {"schedulerName": "packed", "plugins": {"ResourcesFit": {"scoringMode": "MostAllocated"}}}
    fleet = Scenario(cluster("a", used=4), cluster("b"), profiles=[*profiles(), packed])
    fleet.send(binpack(1), binpack(4, "dense", schedulerName="packed"), binpack(1, "next", schedulerName="packed"))
    assert [fleet.placed(name) for name in ("web", "dense", "next")] == [{"b": 1}, {"a": 4}, {"b": 1}]


def test_another_schedulers_subscription_is_left_alone_until_it_is_handed_over():
    fleet = Scenario(cluster("a"), cluster("b"), running(spread(4, schedulerName="theirs"), a=4))
    assert fleet.decisions == []
    fleet.send(running(spread(4), a=4))
    assert fleet.placed() == {"a": 4}


def test_one_that_is_handed_to_another_scheduler_keeps_its_reservation_until_it_is_deleted():
    fleet = Scenario(cluster("a", 4), spread(4), spread(4, "next"))
    assert fleet.send(spread(1, schedulerName="theirs")) == []
    fleet.send(deleted(spread(1)))
    assert fleet.placed("next") == {"a": 4}


@pytest.mark.parametrize(
    ("subscription", "field"),
    [
        (spread([feed(1, affinity={"podAntiAffinity": {"any": "thing"}})]), "affinity"),
        (spread(1, on=[where(weight=3)]), "weight"),
        (spread(1, on=[where(keep=1)]), "subGroupStrategy"),
        (replicated(1, dividingScheduling={"type": "Dynamic"}), "dividingScheduling"),
    ],
)
def test_a_setting_without_effect_is_named_in_the_message(subscription, field):
    decision = Scenario(cluster("a"), subscription)["web"]
    assert decision.phase == "Scheduled"
    assert field in decision.message.removeprefix("not supported, and without effect: ")


def test_a_placement_that_would_not_fit_in_a_record_is_not_made():
    long_names = [f"{n:0250}" for n in range(20)]
    fleet = Scenario()
    fleet.simulation.engine = Engine(clock=lambda: fleet.simulation.now, max_decision_bytes=6000)
    fleet.send(*(cluster(name, 1) for name in long_names), spread(2))
    before = fleet.placed()
    fleet.send(spread(20))
    assert (fleet.placed(), fleet.state()) == (before, ("Partial", "DecisionTooLarge"))
    fleet.send(*(spread(1, f"s{n}") for n in range(18)))
    assert fleet.engine.phase_counts()["Scheduled"] == 18


def test_a_plan_holds_decisions_alone_even_when_attempts_are_traced():
    [decision] = Simulation(trace=True).plan(events(cluster("a"), spread(2)))
    assert decision.binding_clusters == ["fleet/a"]


def test_times_out_of_order_are_named_in_full():
    timed = [{"time": time, "object": cluster("a")} for time in (1798198575.5, 1798198575)]
    with pytest.raises(InvalidInput, match=r"time 1798198575 is before .* 1798198575\.5"):
        list(Simulation().run(events(*timed)))
