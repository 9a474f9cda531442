"""What one cluster or subscription does to another that the change does not name."""

from subsched.engine.simulation import Simulation
from tests.engine.moves.scene import rebalance, restart, story
from tests.scenario import Scenario, cluster, deleted, replicated, spread, static, where

ZONES = {"topologySpreadConstraints": [{"topologyKey": "zone"}]}
APART, TOGETHER = {"apartGroup": "db"}, {"togetherGroup": "app"}


def zoned(name, cpu=8, **fields):
    return cluster(name, cpu, zone=name, **fields)


def test_shedding_keeps_the_skew_to_a_zone_that_has_lately_returned():
    fleet = Scenario(*map(zoned, "ab"), spread(6, limits=ZONES))
    fleet.send(zoned("b", 1, ready=False))
    fleet.until(100)
    fleet.send(zoned("b", 1))
    fleet.until(2000)
    assert story(fleet) == []


def test_a_failover_waits_for_a_zone_that_has_lately_returned():
    fleet = Scenario(*map(zoned, "abc"), spread(6, limits=ZONES))
    fleet.send(zoned("a", ready=False), zoned("c", ready=False))
    fleet.until(100)
    fleet.send(zoned("c"))
    fleet.until(2000)
    assert story(fleet) == [(400, "b=3 c=3")]


def test_a_cluster_that_sheds_no_longer_holds_a_together_group():
    fleet = Scenario(cluster("a"), replicated(2, "app", policy=TOGETHER), replicated(2, policy=TOGETHER))
    fleet.send(cluster("a", 3), cluster("b"))
    fleet.until(2000)
    assert story(fleet) == [(300, "a=2 b=2")]
    assert not restart(fleet)


def sub_group(keep, **spec):
    return spread(1, on=[where(keep=keep)], schedulingBySubGroup=True, policy=APART, **spec)


def test_a_sub_group_learns_that_its_apart_group_has_left_it_too_few_clusters():
    fleet = Scenario(cluster("a"), cluster("b"), sub_group(2))
    fleet.send(spread(1, "other", policy=APART))
    assert fleet.state() == ("Partial", "ConstraintUnsatisfiable")
    assert not restart(fleet)


def test_a_sub_group_does_not_make_way_for_one_that_joins_its_apart_group():
    fleet = Scenario(cluster("a"), sub_group(1, priority=1), spread(1, "other"))
    fleet.send(cluster("b"))
    fleet.send(spread(1, "other", policy=APART))
    assert (fleet.placed(), fleet.placed("other")) == ({"a": 1}, {"b": 1})


def test_one_that_waits_out_a_spike_takes_the_room_that_a_lower_priority_frees():
    fleet = Scenario(cluster("a", 10), spread(4, "low"), spread(1, "other"))
    fleet.until(1000)
    fleet.send(cluster("a", 10, used=8), spread(4, priority=1))
    fleet.until(1100)
    fleet.send(deleted(spread(4, "low")))
    assert story(fleet) == [(1100, "a=4")]


def test_a_rebalance_leaves_a_nominee_alone_until_its_grace_period_ends():
    fleet = Scenario(cluster("a", 4), spread(4, "low", on=[where(name="a")]))
    fleet.send(spread(2, priority=1), rebalance())
    fleet.send(cluster("b", 100))
    assert not restart(fleet)
    fleet.until(2000)
    assert fleet.state() == ("Scheduled", "Scheduled")
    assert fleet.engine.state.subscriptions["Subscription/shop/web"].rebalance is None


def test_a_note_about_an_earlier_object_of_that_name_is_not_believed():
    def with_uid(uid, item):
        return item | {"metadata": item["metadata"] | {"uid": uid}}

    fleet = Scenario(cluster("a", 8), cluster("b", 1), with_uid("old", spread(99)))
    notes = fleet.engine.snapshot()["notes"]
    fleet.send(with_uid("new", static(6)))
    fleet.send(cluster("b", 8))
    fleet.simulation = Simulation(fleet.config, trace=True, snapshot=fleet.engine.snapshot() | {"notes": notes}, now=1)
    assert (fleet.until(1000), fleet.placed()) == ([], {"a": 5, "b": 1})
