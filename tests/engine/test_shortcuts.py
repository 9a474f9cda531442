"""Looking ahead, small caches and short steps only save or spread time: the decisions are the same without them."""

import random

import msgspec
import pytest

from subsched.cli.threads import in_a_thread
from subsched.engine import Engine, cycle, lookahead
from subsched.engine.simulation import Simulation
from subsched.engine.waking import watchers
from subsched.model.config import Config
from subsched.placement.filters import cache
from tests.scenario import (
    GPU,
    Scenario,
    binpack,
    cluster,
    deleted,
    events,
    feed,
    node,
    profiles,
    quota,
    replicated,
    spread,
    static,
    where,
)


def one_by_one(engine):
    while engine.queue.active_count:
        engine.attempt(engine.queue.pop_nowait())


def in_runs(engine):
    while engine.drain(25):
        pass


def wide_fleet(rng):
    """Many clusters of few sizes, so that ties are common. Some are unlimited, disliked, or have GPUs."""
    unlimited, disliked = rng.choice((0, 0.02, 0.5)), rng.choice((0, 0.3, 0.95))
    for number in range(rng.choice((40, 150))):
        taints = ["old:PreferNoSchedule"] * (rng.random() < disliked)
        more = {"memory": f"{rng.choice((4, 64))}Gi", GPU: rng.choice((0, 4))}
        one = cluster(f"c{number}", rng.choice((2, 8, 9, 30)), more=more, taints=taints, zone=f"z{number % 3}")
        yield one | {"status": {}} if rng.random() < unlimited and number % 3 == 0 else one


def newcomer(rng, number):
    needs = {"memory": rng.choice(("100Mi", "2Gi"))} | rng.choice(({}, {}, {GPU: 1}))
    feeds = [feed(rng.choice((0, 1, 1, 1, 2, 2, 5, 12, 40)), rng.choice(("250m", 1, 3)), more=needs)]
    feeds += [feed(rng.randint(1, 3), "500m", name="worker")] * (rng.random() < 0.3)
    spec = {"priority": rng.choice((0, 0, 5)), "preemptionPolicy": rng.choice(("Never", "Never", "Never", None))}
    on = rng.choice(([where()], [where(zone="z1")], [where(1), where(rng.randint(1, 3), zone="z2")]))
    kind = rng.choices((spread, binpack, static, replicated), (6, 6, 6, 1))[0]
    if kind in (spread, binpack) and rng.random() < 0.3:
        preferring = {"preferredClusters": [{"preference": {"matchLabels": {"zone": "z0"}}}]}
        across = {"topologySpreadConstraints": [{"topologyKey": "zone"}]}
        spec["limits"] = rng.choice((preferring, across, {"minClusters": 2, "maxClusters": 3}))
    return kind(feeds, f"s{number}", on=on, namespace=("shop", "lab")[number % 2], **spec)


def arrivals(rng, numbers):
    """Some are deleted, or sent anew, while they are still in the queue."""
    sent = [newcomer(rng, number) for number in numbers]
    return [*sent, *map(deleted, rng.sample(sent, 8)), *(newcomer(rng, number) for number in rng.sample(numbers, 8))]


def play(seed, drain, **options):
    rng, mode = random.Random(seed), ("LeastAllocated", "MostAllocated")[seed % 2]
    config = {"queue": {"order": "fifo" if seed % 3 == 0 else "priority"}}
    engine = Engine(
        msgspec.convert(config | {"profiles": profiles(ResourcesFit={"scoringMode": mode})}, Config), **options
    )
    fleet = [*wide_fleet(rng), quota("lab", cpu=300), *(node(f"n{at}", 9, of="c1") for at in range(3 * (seed % 2)))]
    for wave in (fleet, *(arrivals(rng, range(first, first + 150)) for first in (0, 100))):  # a third are updates
        for event in events(*wave):
            engine.apply(event)
        engine.settle()
        drain(engine)
    return engine.take_decisions(), engine.snapshot(), engine.stats


@pytest.mark.parametrize("seed", range(12))
def test_runs_on_a_wide_fleet_that_fills_decide_as_single_attempts_do(seed):
    decisions, snapshot, stats = play(seed, in_runs)
    assert (decisions, snapshot, stats) == play(seed, one_by_one)
    assert stats.attempts["scheduled"] > 20 and stats.attempts["unschedulable"] > 0


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("start", [lookahead.at_once, in_a_thread, lambda call: call], ids=["early", "beside", "late"])
def test_it_does_not_matter_when_the_kernel_runs(seed, start, monkeypatch):
    monkeypatch.setattr(lookahead, "LONGEST_RUN", 4 + seed % 3)
    started = []
    assert play(seed, in_runs, start=lambda call: started.append(call) or start(call)) == play(seed, one_by_one)
    assert started


def test_a_newcomer_may_preempt_what_the_run_before_it_placed(monkeypatch):
    monkeypatch.setattr(lookahead, "LONGEST_RUN", 2)
    monkeypatch.setattr(lookahead, "SHORTEST_RUN", 2)
    engine = Engine(msgspec.convert({"queue": {"order": "fifo"}}, Config))
    for event in events(cluster("a", 2), spread(1, "a"), spread(1, "b"), spread(1, "c", priority=5), spread(1, "d")):
        engine.apply(event)
    engine._lookahead._reach = 4
    in_runs(engine)
    assert b'"Nominated"' in engine.decisions["Subscription/shop/c"]


def test_a_wake_up_that_is_still_due_does_not_come_between_two_runs(monkeypatch):
    monkeypatch.setattr(lookahead, "LONGEST_RUN", 2)
    monkeypatch.setattr(lookahead, "SHORTEST_RUN", 2)
    here, there = {"on": [where(name="a")]}, {"on": [where(name="b")]}
    first = spread(1, "first", priority=9, **here)
    engine = Scenario(cluster("a", 1), cluster("b", 4), first, spread(1, "waits", priority=5, **here)).engine
    for event in events(deleted(first), *(spread(1, f"s{number}", **there) for number in range(4))):
        engine.apply(event)
    engine.verify(1)  # it settles the events, and wakes nothing
    engine._lookahead._reach = 4
    in_runs(engine)
    engine.settle()
    in_runs(engine)
    placed = {key.rpartition("/")[2]: msgspec.json.decode(value) for key, value in engine.decisions.items()}
    assert {name: decision["bindingClusters"] for name, decision in placed.items()} == {
        "waits": ["fleet/a"],
        **{f"s{number}": ["fleet/b"] for number in range(4)},
    }


def test_most_attempts_on_a_fleet_with_room_are_foreseen(monkeypatch):
    solved, solve = [], cycle.solve
    monkeypatch.setattr(cycle, "solve", lambda problem: solved.append(problem.key) or solve(problem))
    engine, limits = Engine(), {"maxClusters": 2, "topologySpreadConstraints": [{"topologyKey": "zone"}]}
    fleet = cluster("a", 500, zone="x"), cluster("b", 500, zone="y"), node("n1", 500), quota(cpu=900)
    for replicas in 3, 5, 2:
        each = (spread([feed(replicas), feed(1, name="db")], f"s{at}", limits=limits) for at in range(60))
        for event in events(*fleet, spread(9999, "big"), *each):
            engine.apply(event)
        engine.drain(1000)
    assert engine.stats.attempts["scheduled"] == 180 and len(solved) < 10


def test_a_delete_in_the_queue_books_no_other_twice():
    waiting = [spread(1, f"s{number}") for number in range(8)]
    decisions = Simulation().plan(events(cluster("a", 7), *waiting, deleted(waiting[3])))
    assert [decision.phase for decision in decisions] == ["Scheduled"] * 7


@pytest.mark.parametrize("large", [spread(400, "large"), replicated(1, "large"), replicated(2, "large")])
def test_a_decision_that_is_too_large_takes_no_room_from_those_behind_it(large):
    def decisions(drain):
        engine = Engine(max_decision_bytes=60_000)
        fleet = [cluster(f"{'c' * 240}{number}", 1 + (number < 300)) for number in range(400)]
        small = [spread(2, f"s{number}", cpu=2) for number in range(12)]
        for event in events(*fleet, *small[:7], large, *small[7:]):
            engine.apply(event)
        drain(engine)
        return [msgspec.json.decode(value) for _, value in engine.take_decisions()]

    assert decisions(in_runs) == (singly := decisions(one_by_one))
    assert [decision["reason"] for decision in singly] == ["Scheduled"] * 7 + ["DecisionTooLarge"] + ["Scheduled"] * 5


def test_caches_of_fleet_sized_arrays_are_bounded(monkeypatch):
    def play_distinct_terms():
        each = [
            spread(1, f"s{n}", on=[where(name=f"c{n % 9}")], clusterTolerations=[{"key": f"k{n}"}]) for n in range(30)
        ]
        return Scenario(*(cluster(f"c{number}") for number in range(9)), *each)

    expected = play_distinct_terms().decisions
    monkeypatch.setattr(cache, "MAX_CACHED_ROWS", 100)
    scene = play_distinct_terms()
    kept = scene.engine.state.profiles["default"].candidates
    assert scene.decisions == expected
    assert max(map(len, (kept, kept._matches, kept._tolerances))) <= 100 // len(
        scene.engine.state.fleet.clusters.present
    )


def test_drain_can_stop_early_where_attempts_are_made_singly():
    engine = Engine()
    for event in events(cluster("a", 9), *(spread(0, f"s{n}") for n in range(5))):
        engine.apply(event)
    assert [engine.drain(100, most_singly=2) for _ in range(4)] == [2, 2, 1, 0]


def churn(seed):
    """A full fleet with many waiting, then deletions, and clusters that come and go."""
    rng = random.Random(seed)
    clusters, subscriptions = list(wide_fleet(rng))[:24], [newcomer(rng, number) for number in range(200)]
    scene = Scenario(*clusters, *subscriptions)
    scene.engine.state.short_steps = True
    for time, leaving in enumerate(rng.sample(subscriptions, 60), 1):
        scene.until(5 * time)
        scene.send(deleted(leaving))
        if time % 10 == 0:
            scene.send(deleted(clusters.pop()), cluster(f"new{time}", 6, zone="z1"))
    return scene.decisions


@pytest.mark.parametrize("seed", range(3))
def test_small_bounds_change_no_decision(seed, monkeypatch):
    expected = churn(seed)
    monkeypatch.setattr(watchers, "SLOTS_AT_ONCE", 16)
    monkeypatch.setattr(watchers, "MEMBERS_AT_ONCE", 2)
    assert churn(seed) == expected


@pytest.mark.parametrize(("short_steps", "queued"), [(False, 1), (True, 0)])
def test_marking_takes_several_settles_only_where_that_is_asked_for(short_steps, queued, monkeypatch):
    monkeypatch.setattr(watchers, "SLOTS_AT_ONCE", 16)
    engine = Engine(short_steps=short_steps)
    for wave in [cluster("a"), spread(1)], [deleted(cluster("a"))]:
        in_runs(engine)
        for event in events(*wave):
            engine.apply(event)
        engine.settle()
    assert engine.queue.active_count == queued


def test_marking_keeps_up_with_a_change_at_every_settle(monkeypatch):
    monkeypatch.setattr(watchers, "SLOTS_AT_ONCE", 1)
    scene = Scenario(cluster("a"), cluster("b"), replicated(1))
    scene.engine.state.short_steps = True
    scene.engine.apply(*events(deleted(cluster("a"))))
    for number in range(watchers.MAX_MARKINGS + 1):
        assert not scene.engine.queue.active_count
        scene.engine.apply(*events(cluster("b", round=str(number))))
        scene.engine.settle()
    assert scene.engine.queue.active_count == 1
