"""Each decision that changes a placement says why."""

import pytest

from tests.engine.moves.scene import cause, drain, rebuild
from tests.scenario import (
    Scenario,
    cluster,
    deleted,
    node,
    quota,
    rejection,
    replicated,
    running,
    spread,
    static,
    where,
)


@pytest.mark.parametrize(
    ("start", "change", "expected"),
    [
        ([], spread(4), "Created"),
        ([], running(spread(4), a=4), "Adopted"),
        ([spread(4)], spread(5), "Updated"),
        ([spread(4)], deleted(spread(4)), "Deleted"),
        ([spread(4)], deleted(cluster("a")), "ClusterLost a"),
        ([spread(4)], cluster("a", taints=["gone:NoExecute"]), "ClusterLost a"),
        ([spread(4)], cluster("a", ready=False), "Failover a"),
        ([static(6)], cluster("c"), "ClustersChanged c"),
        ([replicated(1)], cluster("c"), "ClustersChanged c"),
        ([spread(4), node("n1"), node("n2")], deleted(node("n1")), "NodesChanged a"),
        ([spread(17)], cluster("a", 9), "RoomFreed a"),
        ([quota(cpu=1), spread(2)], quota(cpu=2), "RoomFreed"),
        ([spread(16)], spread(1, "urgent", priority=1), "Preempted urgent"),
        ([spread(16, "low", priority=-1), spread(1, preemptionPolicy="Never")], spread(1), "Preempting"),
        ([spread(16)], rejection("a", 1), "Rejected a"),
    ],
)
def test_the_cause(start, change, expected):
    fleet = Scenario(cluster("a"), cluster("b"), *start[:1])
    fleet.send(*start[1:])
    fleet.send(change)
    fleet.until(1000)
    assert cause([one for one in fleet.history() if one.cause][-1]) == expected


@pytest.mark.parametrize(
    ("change", "expected"), [(cluster("b", used=0), "RoomFreed b"), (cluster("c"), "ClustersChanged c")]
)
def test_a_sub_group_whose_member_is_closed_while_the_others_are_full(change, expected):
    fleet = Scenario(cluster("a"), cluster("b", used=8), spread(1, on=[where(keep=1)], schedulingBySubGroup=True))
    fleet.send(drain("a"), spread(3, on=[where(keep=1)], schedulingBySubGroup=True))
    fleet.until(1000)
    assert fleet["web"].reason == "NoEligibleCluster"
    fleet.send(change)
    fleet.until(1020)
    assert cause(next(one for one in fleet.history() if one.phase == "Scheduled" and one.time >= 1000)) == expected


def test_a_decision_that_moves_nothing_has_none():
    fleet = Scenario(cluster("a", 4), spread(4))
    fleet.send(spread(5))
    assert (fleet["web"].phase, fleet["web"].cause) == ("Partial", None)


def test_a_failover_that_a_new_leader_makes_is_not_called_an_update():
    fleet = Scenario(cluster("a"), cluster("b"), spread(4))
    fleet.send(cluster("a", ready=False))
    rebuild(fleet)
    fleet.until(1000)
    assert cause(fleet["web"]) == "Failover a"
