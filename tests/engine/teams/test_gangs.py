"""A gang holds all that it asks for, or nothing."""

import pytest

from tests.engine.moves.scene import drain, rebuild
from tests.engine.teams.scene import gang, sizes, totals
from tests.scenario import Scenario, cluster, deleted, feed, node, rejection, replicated, spread, static, where


def test_it_grows_all_at_once_or_stays_as_it_is():
    fleet = Scenario(cluster("a", 6), gang(4))
    fleet.send(gang(8))
    assert fleet.state() == ("Partial", "InsufficientCapacity")
    assert "as a gang" in fleet["web"].message
    fleet.send(cluster("a", 7))
    assert rebuild(fleet) == []
    fleet.send(cluster("a", 8))
    assert sizes(fleet) == [4, 4, 8]


@pytest.mark.parametrize("strategy", [spread, static])
@pytest.mark.parametrize(("room_on_b", "expected"), [(7, [8, 0]), (8, [8, 8])])
def test_what_it_loses_is_replaced_in_full_or_it_lets_go(strategy, room_on_b, expected):
    fleet = Scenario(cluster("a"), cluster("b", room_on_b), gang(8, strategy=strategy))
    fleet.send(deleted(cluster("a")))
    assert sizes(fleet) == expected


def test_one_that_waits_to_grow_is_made_what_it_was():
    fleet = Scenario(cluster("a", 4), cluster("b", 4), gang(4))
    fleet.send(gang(20))
    fleet.send(deleted(cluster("a")))
    assert fleet.placed() == {"b": 4}


def test_a_lost_node_takes_all_of_it():
    fleet = Scenario(cluster("a"), node("n1"), node("n2"), gang(6))
    fleet.send(deleted(node("n1")))
    assert (sizes(fleet), fleet["web"].cause.what) == ([6, 0], "NodesChanged")


def test_it_is_evicted_whole_and_returns_whole():
    fleet = Scenario(cluster("a"), gang(8))
    fleet.send(spread(2, "top", priority=9))
    fleet.until(100)
    assert (fleet["web"].reason, totals(fleet, "web", "top")) == ("Preempted", [0, 2])
    fleet.send(deleted(spread(2, "top")))
    assert sizes(fleet) == [8, 0, 8]


@pytest.mark.parametrize(
    ("other_priority", "wanted", "expected"), [(0, 2, [4, 2]), (0, 4, [4, 0]), (0, 5, [0, 3]), (1, 2, [0, 4])]
)
def test_it_goes_only_where_others_of_its_priority_are_not_enough(other_priority, wanted, expected):
    fleet = Scenario(cluster("a"), gang(4), spread(4, "loose", priority=other_priority))
    fleet.send(spread(wanted, "top", priority=9))
    fleet.until(100)
    assert totals(fleet, "web", "loose", "top") == [*expected, wanted]


def test_while_its_victims_stop_it_takes_no_part_of_its_growth():
    fleet = Scenario(cluster("a", 8), gang(2, priority=9), spread(3, "low"))
    fleet.send(gang(7, priority=9))
    fleet.until(100)
    assert sizes(fleet) == [2, 2, 7]


def test_a_rejection_takes_back_a_whole_growth_or_a_whole_placement():
    fleet = Scenario(cluster("a", 4), cluster("b", 4), gang(4))
    fleet.send(gang(8))
    fleet.send(rejection("a", 2))
    assert fleet.placed() == {"a": 2, "b": 2}
    fresh = Scenario(cluster("a", 4), cluster("b", 4), gang(8))
    fresh.send(rejection("a", 1))
    fresh.until(100)
    assert set(sizes(fresh)) == {8, 0}


def test_it_moves_in_one_step():
    fleet = Scenario(cluster("a"), gang(8))
    fleet.send(cluster("b"), drain("a"))
    fleet.until(1000)
    assert sizes(fleet) == [8, 16, 8]


def test_under_replication_it_is_on_all_its_clusters_or_on_none():
    fleet = Scenario(cluster("a", 4), cluster("b", 2), gang(3, strategy=replicated))
    fleet.send(cluster("b", 3))
    fleet.send(cluster("c", 3), cluster("d", 1))
    assert sizes(fleet) == [0, 6, 6]


@pytest.mark.parametrize(("nodes", "expected"), [(2, {}), (3, {"a": 4, "b": 4})])
def test_a_copy_that_loses_a_node_is_mended_or_all_is_given_up(nodes, expected):
    fleet = Scenario(
        cluster("a"), cluster("b"), *(node(f"n{n}", 2) for n in range(nodes)), gang(4, strategy=replicated)
    )
    fleet.send(cluster("too-small", 1))
    fleet.send(deleted(node(min(fleet.nodes()))))
    assert fleet.placed() == expected


@pytest.mark.parametrize(("room_on_c", "expected"), [(3, [8, 0]), (4, [8, 8])])
def test_a_sub_group_keeps_all_its_members_or_none(room_on_c, expected):
    pair = gang(4, strategy=replicated, on=[where(keep=2)], schedulingBySubGroup=True)
    fleet = Scenario(cluster("a"), cluster("b"), pair)
    fleet.send(cluster("c", room_on_c), deleted(cluster("a")))
    assert sizes(fleet) == expected


def test_one_that_waits_to_grow_keeps_its_node_rules_under_a_new_leader():
    def workers(replicas):
        return gang([feed(replicas, nodeSelector={"pool": "gpu"})])

    pool = [node(name, labels={"pool": "gpu"}) for name in ("g1", "g2")]
    fleet = Scenario(cluster("a"), *pool, node("plain"), workers(8))
    fleet.send(workers(12))
    rebuild(fleet)
    fleet.send(deleted(pool[0]))
    assert sizes(fleet) == [8, 8, 0]


def test_it_shrinks_although_its_larger_requests_do_not_fit():
    fleet = Scenario(cluster("a", 4), cluster("b", 4), gang(8))
    fleet.send(gang(2, cpu=5))
    assert sizes(fleet) == [8, 2]
