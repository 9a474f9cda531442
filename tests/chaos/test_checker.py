"""The checker passes what is right, and names each kind of fault."""

import subprocess
import sys
from dataclasses import replace

import pytest

from chaos.checker import Kind
from chaos.traffic import HIGH_PRIORITY
from tests.chaos.histories import API, LARGE, NODES, SMALL, WEB, decided, deleted, faults, scaled

URGENT = replace(API, priority=HIGH_PRIORITY)
HELD_ROOM = {"until": 9, "room": [{"clusters": {SMALL: 10}}]}


def test_a_life_without_fault_passes():
    up = scaled(WEB, 12)
    down = scaled(up, 5)
    again = replace(WEB, uid="u-again")
    assert not faults(
        [WEB, up, down, (WEB.key, None), again],
        [decided(WEB, 1, {SMALL: 4, LARGE: 6}), decided(up, 2, {SMALL: 4, LARGE: 8})],
        [decided(down, 3, {LARGE: 5}), *deleted(down, 4)],
        [decided(again, 1, {SMALL: 10})],
    )


@pytest.mark.parametrize(
    "events",
    [
        [WEB, API],
        [WEB, scaled(WEB, 3)],
        [
            WEB,
            replace(WEB, uid="u"),
        ],
        [WEB, (WEB.key, None)],
    ],
)
def test_an_unanswered_event_is_lost_once_the_fleet_has_settled(events):
    assert faults(events, [decided(WEB, 1, {SMALL: 10})]) == [Kind.LOST]
    assert not faults(events, [decided(WEB, 1, {SMALL: 10})], settled=False)


def test_a_wrong_count_or_a_return_to_an_older_generation_is_a_lost_event():
    assert faults([WEB], [decided(WEB, 1, {SMALL: 9})]) == [Kind.LOST]
    down = scaled(WEB, 5)
    back = [decided(down, 1, {SMALL: 5}), decided(WEB, 2, {SMALL: 10}), decided(down, 3, {SMALL: 5})]
    assert faults([WEB, down], back) == [Kind.LOST]


@pytest.mark.parametrize(("letters", "expected"), [([0], []), ([], [Kind.LOST]), ([0, 0], [Kind.REVISION])])
def test_an_unreadable_record_has_one_dead_letter(letters, expected):
    assert faults([(WEB.key, b"{")], letters=letters) == expected


@pytest.mark.parametrize(("first", "second"), [(1, 3), (1, 1), (2, 3)])
def test_a_gap_or_a_repeat_in_revisions(first, second):
    up = scaled(WEB, 12)
    created = decided(WEB, first, {SMALL: 10}, cause={"what": "Created"})
    updated = decided(up, second, {SMALL: 12}, cause={"what": "Updated"})
    assert faults([WEB, up], [created], [updated]) == [Kind.REVISION]


def test_the_same_decision_under_a_new_revision_is_a_repeat():
    assert faults([WEB], [decided(WEB, 1, {SMALL: 10})], [decided(WEB, 2, {SMALL: 10})]) == [Kind.REVISION]


def test_a_tombstone_must_follow_a_deleted_decision():
    assert faults([WEB, (WEB.key, None)], [decided(WEB, 1, {SMALL: 10}), (WEB.key, None)]) == [Kind.REVISION]


def test_an_over_commit_counts_at_the_end_of_each_transaction_even_if_mended_later():
    events = [WEB, API, (WEB.key, None)]
    both = [decided(WEB, 1, {SMALL: 10}), decided(API, 1, {SMALL: 10})]
    assert faults(events, both, deleted(WEB, 2)) == [Kind.OVER_COMMIT]
    assert not faults(events, both + deleted(WEB, 2))


def test_an_over_commit_of_one_node():
    assert not faults([WEB], [decided(WEB, 1, {NODES: 10}, nodes={"app": [{"n0": 4, "n1": 6}]})])
    assert faults([WEB], [decided(WEB, 1, {NODES: 10}, nodes={"app": [{"n0": 5, "n1": 5}]})]) == [Kind.OVER_COMMIT]


def test_room_held_for_a_preemptor_is_promised():
    nominated = decided(URGENT, 1, {}, "Unschedulable", nomination=HELD_ROOM)
    assert faults([WEB, URGENT], [decided(WEB, 1, {SMALL: 10}), nominated], settled=False) == [Kind.OVER_COMMIT]


@pytest.mark.parametrize(
    ("now", "counts"),
    [
        (WEB, {SMALL: 4, LARGE: 6}),
        (scaled(WEB, 12), {SMALL: 4, LARGE: 8}),
        (scaled(WEB, 8), {SMALL: 2, LARGE: 6}),
        (scaled(WEB, 8), {SMALL: 3, LARGE: 3}),
    ],
)
def test_a_move_or_a_loss_that_no_rescale_explains(now, counts):
    before = [decided(WEB, 1, {SMALL: 5, LARGE: 5})]
    assert faults([WEB, now], before, [decided(now, 2, counts)], settled=False) == [Kind.MOVED]


def test_a_move_between_nodes():
    moved = [decided(WEB, n, {NODES: 10}, nodes={"app": [{"n1": 4 + n, "n2": 6 - n}]}) for n in (1, 2)]
    assert faults([WEB], moved) == [Kind.MOVED]


def test_replication_may_shrink_and_spread_at_once_but_not_leave_a_cluster():
    copies = replace(WEB, strategy="Replication")
    down, before = scaled(copies, 2), [decided(copies, 1, {SMALL: 10}, "Partial")]
    assert not faults([copies, down], before, [decided(down, 2, {SMALL: 2, LARGE: 2})])
    assert faults([copies, down], before, [decided(down, 2, {LARGE: 2})]) == [Kind.MOVED]


def test_a_withdrawal_without_a_delete():
    assert faults([WEB], [decided(WEB, 1, {SMALL: 10})], deleted(WEB, 2)[:1], settled=False) == [Kind.MOVED]


def test_a_victim_needs_a_nominee_of_higher_priority_in_its_transaction():
    placed, cause = decided(WEB, 1, {SMALL: 10}), {"what": "Preempted", "subscription": "load/api"}
    victim = decided(WEB, 2, {SMALL: 6}, "Partial", reason="Preempted", cause=cause)
    nominee = decided(URGENT, 1, {}, "Unschedulable", nomination=HELD_ROOM)
    assert not faults([WEB, URGENT], [placed], [victim, nominee], settled=False)
    assert faults([WEB, URGENT], [placed], [victim], [nominee], settled=False) == [Kind.MOVED]
    assert faults([WEB, API], [placed], [victim, nominee], settled=False) == [Kind.MOVED]


@pytest.mark.parametrize(("replicas", "expected"), [(144, [Kind.WAITING]), (145, [])])
def test_waiting_is_a_fault_only_beside_enough_room(replicas, expected):
    east = replace(WEB, regions=("east",), replicas=replicas)
    assert faults([east], [decided(east, 1, {}, "Unschedulable")]) == expected


def test_a_nomination_must_end():
    assert faults([URGENT], [decided(URGENT, 1, {}, "Unschedulable", nomination=HELD_ROOM)]) == [Kind.WAITING]


def test_nothing_of_the_scheduler_is_loaded(pytestconfig):
    code = "import sys, chaos.__main__; sys.exit('subsched' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=pytestconfig.rootpath).returncode == 0
