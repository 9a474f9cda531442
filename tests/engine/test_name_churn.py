"""Random churn of resource names. An engine that gives each name a column for good says what is right."""

import random
import re

import pytest

from subsched.engine import Engine
from subsched.engine.checkpoint.store import NOTES
from subsched.engine.simulation import Simulation
from subsched.explain.listings import cluster_names, cluster_report
from subsched.fleet import fleet as fleet_module
from subsched.fleet import resources
from subsched.model.config import Config
from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from tests.scenario import cluster, cordon, deleted, events, feed, node, quota, replicated, spread

LIMIT, COLUMNS, STEPS, NAMESPACES = 9, 24, 60, ("shop", "lab")
CONFIG = Config(failover_seconds=5, preemption_grace_seconds=3, settle_seconds=2, stable_seconds=0)


def change(chance, step):
    """Names come into use and go out of it as the steps go by."""

    def amounts(most):
        return {f"x/r{step // 5 + chance.randrange(5)}": chance.randint(1, most) for _ in range(chance.randrange(4))}

    place, namespace = chance.choice("abc"), chance.choice(NAMESPACES)
    feeds = [feed(chance.randint(1, 3), more=amounts(2), name=name) for name in "uv"[: chance.randint(1, 2)]]
    strategy = chance.choice((spread, spread, replicated))
    subscription = strategy(feeds, f"s{chance.randrange(4)}", namespace=namespace, priority=chance.randrange(3))
    document = chance.choice([
        *[subscription] * 5, *[cluster(place, 12, more=amounts(9))] * 3, cluster(place) | {"status": {}},
        node(f"n{chance.randrange(2)}", 8, of="c", more=amounts(9)), quota(namespace, **amounts(9)),
        cordon(place, drain=True),
    ])  # fmt: skip
    return deleted(document) if chance.random() < (0.7 if document["kind"] == "Cordon" else 0.15) else document


def play(simulation, event, now):
    """Of several feeds that lack names without a column, a message may name either."""
    lines = [line for batch in simulation.run_until(now) for line in batch]
    simulation.now = now
    lines += [line for batch in simulation.feed([event] if event else []) for line in batch]
    return [re.sub(rb'short of [^"]*', b"", line) for line in lines]


def accounts(engine):
    """By name, and so whatever the columns."""
    quotas = engine.state.fleet.quotas
    capped = [(namespace, name) for namespace, terms in quotas.terms.items() for name in terms.hard]
    reports = [cluster_report(engine, name) for name in cluster_names(engine)]
    return {one.name: (one.resources, one.excess) for one in reports}, {one: quotas.reserved(*one) for one in capped}


def in_any_order(chance, log):
    """Each key's records stay in their order, and compaction may have taken all but the last."""
    by_key = {}
    for event in log:
        by_key.setdefault(event.key, []).append(event)
    left = {key: own[chance.choice((0, -1)) :] for key, own in by_key.items()}
    turns = [key for key, own in left.items() for _ in own]
    return [left[key].pop(0) for key in chance.sample(turns, len(turns))]


def rebuilt(chance, leader, log):
    engine = Engine(CONFIG, lambda: leader.now, following=True)
    for key, decision in leader.engine.decisions.items():
        engine.learn(key, decision)
    for event in in_any_order(chance, log):
        engine.apply(event)
        assert len(engine.state.fleet.requests.resource_ids) <= COLUMNS
    engine.lead(leader.engine.snapshot()[NOTES])
    return engine


def restored(chance, leader):
    snapshot = leader.engine.snapshot()
    shuffled = {name: dict(chance.sample(sorted(part.items()), len(part))) for name, part in snapshot.items()}
    return Simulation(CONFIG, snapshot=shuffled, now=leader.now)


@pytest.mark.parametrize("seed", range(8))
def test_columns_that_come_and_go_change_no_decision_and_no_account(seed, monkeypatch):
    monkeypatch.setattr(resources, "MAX_RESOURCE_NAMES", LIMIT)
    monkeypatch.setattr(fleet_module, "MAX_RESOURCE_NAMES", LIMIT)
    monkeypatch.setattr(fleet_module, "MAX_COLUMNS", COLUMNS)
    chance, log, history = random.Random(seed), [], []
    leader = Simulation(CONFIG)
    for step in range(STEPS):
        [event], lines = events(change(chance, step)), play(leader, None, float(step))
        event.time = float(step)
        try:
            lines += play(leader, event, float(step))
        except InvalidInput:
            assert event.key.startswith(("ManagedCluster", "Node"))
            event = None
        log += [event] if event else []
        for key, value in leader.engine.take_events():
            log += decode_record(key.encode(), value)
        history.append((event, lines, accounts(leader.engine)))
        shrunk = leader.engine.state.fleet.limits.shrunk_since.values()  # a new leader tries at once to shed again
        if step % 10 == 9 and all(since + CONFIG.failover_seconds > step for since in shrunk):
            twin = restored(chance, leader)
            assert accounts(twin.engine) == accounts(rebuilt(chance, leader, log)) == accounts(leader.engine)
            assert play(twin, None, leader.now) == []
    assert resources.SHARED in leader.engine.state.fleet.requests.resource_ids

    monkeypatch.setattr(fleet_module, "MAX_RESOURCE_NAMES", 1000)
    roomy = Simulation(CONFIG)
    for step, (event, lines, held) in enumerate(history):
        assert play(roomy, None, float(step)) + play(roomy, event, float(step)) == lines
        assert accounts(roomy.engine) == held
