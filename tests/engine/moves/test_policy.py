"""`replicasPerCluster`, `apartGroup` and `togetherGroup`."""

import pytest

from tests.engine.moves.scene import cause, drain, rebuild, restart, story
from tests.scenario import Scenario, binpack, cluster, deleted, feed, replicated, spread, static, where

APART, TOGETHER = {"apartGroup": "db"}, {"togetherGroup": "app"}
WEIGHTS = [where(100, name="a"), where(1, name="b"), where(1, name="c")]


def bounds(**given):
    return {"replicasPerCluster": given}


def three_clusters(*documents):
    return Scenario(*(cluster(name, 99) for name in "abc"), *documents)


@pytest.mark.parametrize(("replicas", "counts"), [(3, [1, 1, 1]), (5, [2, 2, 1]), (9, [5, 2, 2])])
def test_each_gets_the_least_before_any_gets_more(replicas, counts):
    fleet = three_clusters(static(20, on=WEIGHTS, policy=bounds(min=2)))
    fleet.send(static(replicas, on=WEIGHTS, policy=bounds(min=2)))
    assert sorted(fleet.placed().values(), reverse=True) == counts


@pytest.mark.parametrize("strategy", [spread, static, binpack])
def test_none_gets_more_than_the_most(strategy):
    fleet = three_clusters(strategy(12, policy=bounds(max=4)))
    fleet.send(strategy(13, policy=bounds(max=4)))
    assert (fleet.placed(), fleet.state()) == ({"a": 4, "b": 4, "c": 4}, ("Partial", "ConstraintUnsatisfiable"))
    fleet.send(cluster("d"))
    assert fleet.state() == ("Scheduled", "Scheduled")


def test_the_exact_solver_keeps_the_most():
    feeds = [feed(2, 3), feed(3, 2, name="other")]
    fleet = Scenario(cluster("a", 6), cluster("b", 6), spread(feeds, policy=bounds(max=2)))
    assert fleet.placed() == {}


def test_a_lower_most_is_met_only_if_that_costs_no_replica():
    fleet = Scenario(cluster("a"), spread(4))
    fleet.send(spread(4, policy=bounds(max=2)))
    assert (fleet.placed(), fleet.state()) == ({"a": 4}, ("Partial", "ConstraintUnsatisfiable"))
    fleet.send(cluster("b"))
    assert (fleet.placed(), fleet.state()) == ({"a": 2, "b": 2}, ("Scheduled", "Scheduled"))


@pytest.mark.parametrize("recover", [restart, rebuild])
def test_those_of_an_apart_group_share_no_cluster(recover):
    members = [binpack(2, f"db-{number}", policy=APART) for number in range(4)]
    fleet = three_clusters(*members, binpack(2, "elsewhere", namespace="lab", policy=APART))
    assert sorted(name for number in range(3) for name in fleet.placed(f"db-{number}")) == ["a", "b", "c"]
    assert "3 have a member of its apartGroup" in fleet["db-3"].message
    assert fleet["elsewhere"].phase == "Scheduled"
    fleet.until(100)
    assert recover(fleet) == []
    freed = fleet.placed("db-0")
    fleet.send(deleted(members[0]))
    assert (fleet.placed("db-3"), cause(fleet["db-3"])) == (freed, f"Group {min(freed)}")


def test_members_that_arrive_together_are_kept_apart_without_a_trace():
    fleet = Scenario(*(cluster(f"c{number}") for number in range(8)))
    fleet.simulation._trace = False
    fleet.send(*(binpack(1, f"db-{number}", policy=APART) for number in range(8)))
    assert len({name for number in range(8) for name in fleet.placed(f"db-{number}")}) == 8


def test_one_that_joins_an_apart_group_leaves_the_shared_cluster():
    fleet = Scenario(cluster("a"), spread(2, "db", policy=APART), spread(2))
    fleet.send(spread(2, policy=APART))
    fleet.send(cluster("b"))
    assert (fleet.placed(), fleet.placed("db")) == ({"b": 2}, {"a": 2})


@pytest.mark.parametrize("strategy", [spread, replicated])
def test_those_of_a_together_group_go_where_it_is_and_follow_a_drain(strategy):
    fleet = Scenario(cluster("a"), binpack(2, "app", policy=TOGETHER))
    fleet.send(cluster("b", 20), cluster("c", 20), strategy(2, policy=TOGETHER))
    assert fleet.placed() == {"a": 2}
    fleet.send(drain("a"))
    fleet.until(2000)
    assert "a" not in fleet.placed()
    assert fleet.placed("app").keys() <= fleet.placed().keys() or fleet.placed().keys() <= fleet.placed("app").keys()
    assert all(sum(map(sum, one.replicas.values())) >= 2 for one in fleet.history())
    assert story(fleet)


def test_a_member_that_never_moves_keeps_its_together_group_where_it_is():
    fleet = Scenario(cluster("a"), spread(1, "db", policy=TOGETHER | {"moves": "Never"}), spread(2, policy=TOGETHER))
    fleet.send(cluster("b"), drain("a"))
    assert fleet.until(1000) == []
