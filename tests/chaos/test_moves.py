"""The checker passes a drain by the book, and names each way in which a move can go wrong."""

from dataclasses import replace

import pytest

from chaos.checker import MAX_BUSY_SECONDS, SETTINGS
from chaos.clusters import Cluster, cordon
from tests.chaos.histories import API, LARGE, NODES, SMALL, WEB, decided, scaled, violations

FOUR = replace(WEB, replicas=4, surge_percent=50)
DRAIN = cordon(SMALL, drain=True)
OUTAGE = Cluster(SMALL, 16, is_ready=False).render()
REQUEST = "Rebalance/r", {"kind": "Rebalance", "name": "r", "subscriptions": ["load/web"]}
DRAINED, FAILED = {"what": "Drain", "cluster": SMALL}, {"what": "Failover", "cluster": SMALL}
REBALANCED = {"what": "Rebalance", "request": "r"}


def placed(subscription=FOUR):
    return [decided(subscription, 1, {SMALL: 4})]


def started(revision, counts, cause=DRAINED, added=2, subscription=FOUR):
    parts = {"added": [{"clusters": {LARGE: added}}], "leaving": [{"clusters": {SMALL: added}}]}
    return decided(subscription, revision, counts, cause=cause, move={"cause": cause, "since": revision, **parts})


def by_steps(cause, subscription=FOUR):
    """From the small cluster to the large."""
    return [
        started(2, {SMALL: 4, LARGE: 2}, cause, subscription=subscription),
        decided(subscription, 3, {SMALL: 2, LARGE: 2}, cause=cause),
        started(4, {SMALL: 2, LARGE: 4}, cause, subscription=subscription),
        decided(subscription, 5, {LARGE: 4}, cause=cause),
    ]


def complaints(*history, settled=False):
    return [violation.detail.split(": ")[1] for violation in violations(*history, settled=settled)]


@pytest.mark.parametrize(("event", "cause"), [(DRAIN, DRAINED), (REQUEST, REBALANCED)])
def test_a_move_by_steps_needs_the_event_that_it_names(event, cause):
    assert not complaints([FOUR, event], placed(), by_steps(cause), settled=True)
    assert f"an untrue {cause['what']}" in complaints([FOUR], placed(), by_steps(cause))


def test_a_step_that_is_too_large():
    step = started(2, {SMALL: 4, LARGE: 3}, added=3)
    assert complaints([FOUR, DRAIN], placed(), [step]) == ["more than a step above the desired count"]


def test_removing_before_adding():
    short = decided(FOUR, 2, {SMALL: 2}, cause=DRAINED)
    assert "a move went below the desired count" in complaints([FOUR, DRAIN], placed(), [short])


def test_a_step_waits_for_the_time_to_settle():
    hasty = decided(FOUR, 3, {SMALL: 2, LARGE: 2}, cause=DRAINED, time=2.1)
    found = complaints([FOUR, DRAIN], placed(), [by_steps(DRAINED)[0], hasty])
    assert found == ["a step ended before its replicas had started"]


@pytest.mark.parametrize(("ready", "expected"), [(2, []), (1, ["a step ended before its replicas had started"])])
def test_a_step_waits_for_reported_readiness(ready, expected):
    assert complaints([replace(FOUR, ready={LARGE: ready}), DRAIN], placed(), by_steps(DRAINED)[:2]) == expected


def test_too_many_moves_at_once():
    most = SETTINGS.concurrent_moves
    many = [replace(FOUR, name=f"s{number}", uid=f"u{number}", cpu_millis=100) for number in range(most + 1)]
    steps = [started(2, {SMALL: 4, LARGE: 2}, subscription=each) for each in many]
    assert not complaints([*many, DRAIN], *map(placed, many), steps[:most])
    assert complaints([*many, DRAIN], *map(placed, many), steps) == [f"more than {most} moves at once"]


def test_a_move_under_never():
    fixed = replace(FOUR, moves="Never")
    assert set(complaints([fixed, DRAIN], placed(), by_steps(DRAINED))) == {"moved under Never"}


@pytest.mark.parametrize(("returned_at", "is_true"), [(1.5, True), (0.5, False)])
def test_clusters_changed_after_the_last_attempt_though_before_a_loss_was_announced(returned_at, is_true):
    even, high = replace(FOUR, strategy="Static"), replace(API, priority=9, replicas=1)
    key, back = Cluster(LARGE, 64).render()
    events = [Cluster(LARGE, 64, is_ready=False).render(), even, (key, back | {"time": returned_at}), high]
    seen = decided(high, 1, {}, "Unschedulable", time=returned_at + 0.1)
    first = sorted([decided(even, 1, {SMALL: 4}), seen], key=lambda record: record[1]["time"])
    nominated = decided(high, 2, {}, "Unschedulable", nomination={"room": [{"clusters": {SMALL: 1}}]})
    lost = decided(even, 2, {SMALL: 3}, "Partial", cause={"what": "Preempted", "subscription": "load/api"})
    regained = decided(even, 3, {SMALL: 3, LARGE: 1}, cause={"what": "ClustersChanged"})
    assert complaints(events, first, [nominated, lost], [regained]) == (
        [] if is_true else ["an untrue ClustersChanged"]
    )


def test_a_rebalance_that_begins_again():
    steps = by_steps(REBALANCED)
    assert complaints([REQUEST, FOUR], placed(), steps[:2], steps[2:3]) == ["a Rebalance is repeated"]
    assert complaints([FOUR, REQUEST], placed(), steps[:2], steps[2:3]) == []  # no leader is known to have passed it


@pytest.mark.parametrize(
    ("events", "time", "is_true"), [([OUTAGE], 2, True), ([OUTAGE], 1.2, False), ([], 2, False), ([DRAIN], 2, False)]
)
def test_a_failover_names_a_cluster_that_has_long_been_not_ready(events, time, is_true):
    found = complaints([FOUR, *events], placed(), [decided(FOUR, 2, {LARGE: 4}, cause=FAILED, time=time)])
    assert found == ([] if is_true else ["an untrue Failover"])


@pytest.mark.parametrize("most", [0, 1])
def test_a_failover_may_empty_a_healthy_cluster_only_at_its_limit_of_clusters(most):
    web = replace(FOUR, max_clusters=most)
    history = [decided(web, 1, {SMALL: 3, NODES: 1})], [decided(web, 2, {LARGE: 4}, cause=FAILED)]
    assert (f"moved off {[NODES]} for no reason" in complaints([web, OUTAGE], *history)) == (not most)


def test_a_leader_may_act_on_an_outage_until_it_is_seen_to_have_read_past_the_return():
    back, again = Cluster(SMALL, 16).render(), scaled(FOUR, 4)
    failover = decided(again, 3, {LARGE: 4}, cause=FAILED)
    history = placed(), [decided(again, 2, {SMALL: 4})], [failover]
    assert not complaints([FOUR, OUTAGE, again, back], *history)
    assert complaints([FOUR, OUTAGE, back, again], *history) == ["an untrue Failover"]


def test_a_change_without_a_cause():
    assert complaints([FOUR], [decided(FOUR, 1, {SMALL: 4}, cause={})]) == ["a change without a cause"]


def test_new_replicas_on_a_cordoned_cluster():
    up = scaled(FOUR, 5)
    history = [decided(FOUR, 1, {LARGE: 4})], [decided(up, 2, {LARGE: 4, SMALL: 1})]
    assert complaints([cordon(SMALL, drain=False), FOUR, up], *history) == ["a closed cluster gains replicas"]


def test_a_shrunk_cluster_stays_so_through_a_report_without_allocatable():
    shrunk, up = Cluster(SMALL, 4), scaled(FOUR, 5)
    events = [shrunk.render(), shrunk.render(lists_cores=False), FOUR, up]
    [found] = complaints(events, placed(), [decided(up, 2, {SMALL: 5})])
    assert found.endswith("is promised 1000m more than it has")


@pytest.mark.parametrize(
    ("event", "what"), [(DRAIN, "a drain"), (OUTAGE, "a failover"), (Cluster(SMALL, 3).render(), "shedding")]
)
def test_staying_beside_room(event, what):
    assert complaints([FOUR, event], placed(), settled=True) == [f"{what} is unfinished"]
    assert not complaints([replace(FOUR, moves="Never"), event], placed(), settled=True)


def test_a_fleet_that_does_not_go_quiet():
    late = decided(FOUR, 1, {SMALL: 4}, time=MAX_BUSY_SECONDS + 1)
    [violation] = violations([FOUR], [late])
    assert "still deciding" in violation.detail
