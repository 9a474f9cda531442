"""An upgrade moves no replica, and publishes nothing for what is Scheduled.

Never change a sample: `record.py` adds those of a new release.
"""

import json
from collections import Counter
from functools import partial

import pytest

from subsched.engine import Engine
from subsched.engine.simulation import Simulation
from subsched.model.decision import decode_decision
from subsched.model.decode import decode_record
from tests.engine.oracle.wire import last_name, nomination_of, placement_of
from tests.engine.upgrade.record import KINDS
from tests.engine.upgrade.sample import SAMPLES, read
from tests.scenario import Scenario

PATHS = sorted(SAMPLES.glob("upgrade-*.json.gz"))
QUIET_SECONDS = 120  # past every backoff and the nominee's grace period, and short of the failover


def from_snapshot(sample, config, without=()):
    kept = {section: entries for section, entries in sample.snapshot.items() if section not in without}
    snapshot = {section: {key: text.encode() for key, text in entries.items()} for section, entries in kept.items()}
    return Simulation(config, snapshot=snapshot, now=sample.now)


def from_topics(sample, config, compacted=False):
    """Whole topics are read events first, and compacted ones decisions first: a reader may meet either order."""
    simulation = Simulation(config, now=sample.now)
    engine = simulation.engine = Engine(config, lambda: simulation.now, following=True)
    events = [event for text in sample.events for event in decode_record(None, text.encode())]
    decisions = [(key, text and text.encode()) for key, text in sample.decisions]
    if compacted:
        events, decisions = {event.key: event for event in events}.values(), dict(decisions).items()
    applying = [partial(engine.apply, event) for event in events]
    learning = [partial(engine.learn, key, decision) for key, decision in decisions]
    for step in learning + applying if compacted else applying + learning:
        step()
    engine.lead()
    return simulation


OPENINGS = {
    "snapshot": from_snapshot,
    "snapshot-without-notes": partial(from_snapshot, without=["notes"]),
    "topics": from_topics,
    "compacted-topics": partial(from_topics, compacted=True),
}


@pytest.fixture(scope="module", params=PATHS, ids=lambda path: path.name.partition(".")[0])
def sample(request):
    return read(request.param)


@pytest.fixture(params=OPENINGS)
def fleet(request, sample):
    fleet = Scenario()
    fleet.simulation = OPENINGS[request.param](sample, fleet.config)
    return fleet


def last_decisions(sample):
    return {key: decode_decision(text) for key, text in sample.snapshot["decisions"].items()}


def stored_objects(sample, kind):
    documents = {
        key: json.loads(text) for key, text in sample.snapshot["objects"].items() if key.startswith(kind + "/")
    }
    return {key: document.get("object", document) for key, document in documents.items()}


def moved(sample, decisions):
    before = last_decisions(sample)
    return [decision for decision in decisions if placement_of(before[decision.key]) - placement_of(decision)]


def can_outgrow(spec):
    """One feed that may use any number of clusters gains nothing by moving."""
    limits = spec.get("dividingScheduling", {}).get("dynamicDividing", {})
    return len(spec["feeds"]) > 1 or spec.get("schedulingBySubGroup") or limits.get("maxClusters")


def republished(sample, decisions):
    before = last_decisions(sample)
    return [decision for decision in decisions if before[decision.key].phase == "Scheduled"]


def test_nothing_moves_and_nothing_scheduled_is_published(sample, fleet):
    fleet.until(sample.now + QUIET_SECONDS)
    fleet.engine.sweep()
    fleet.send()
    assert (moved(sample, fleet.decisions), republished(sample, fleet.decisions)) == ([], [])
    assert (fleet.engine.decisions.keys(), fleet.engine.orphans()) == (sample.snapshot["decisions"].keys(), [])


def test_the_nominee_gets_the_room_that_was_held_for_it_on_time(sample, fleet):
    nominated = last_decisions(sample)["Subscription/shop/nominee"]
    fleet.until(sample.now + QUIET_SECONDS)
    [placed] = fleet.history("nominee")
    assert (placed.phase, placed.time, placed.revision) == (
        "Scheduled",
        nominated.nomination.until,
        nominated.revision + 1,
    )
    assert placement_of(placed) == nomination_of(nominated)


def test_a_change_of_no_consequence_to_every_cluster_moves_nothing(sample, fleet):
    clusters = stored_objects(sample, "ManagedCluster").values()
    for cluster in clusters:
        cluster["metadata"]["labels"]["upgraded"] = "yes"
    fleet.send(*clusters)
    fleet.until(sample.now + QUIET_SECONDS)
    assert (moved(sample, fleet.decisions), republished(sample, fleet.decisions)) == ([], [])


def test_the_first_growth_afterwards_moves_only_what_outgrows_its_clusters(sample, fleet):
    """A release that misread a stored `basis` would divide afresh here, if it had not on opening."""
    before = last_decisions(sample)
    grown = {
        key: one for key, one in stored_objects(sample, "Subscription").items() if before[key].phase == "Scheduled"
    }
    for subscription in grown.values():
        subscription["spec"]["feeds"][0]["desiredReplicas"] += 1
        subscription["metadata"]["generation"] += 1
    fleet.send(*grown.values())
    assert grown.keys() <= {decision.key for decision in fleet.decisions}
    first_moves = {decision.key: decision for decision in reversed(moved(sample, fleet.decisions))}
    for key, decision in first_moves.items():
        assert key in grown and (decision.phase, decision.cause.what) == ("Scheduled", "Outgrown")
        assert can_outgrow(grown[key]["spec"]), key


def test_the_samples_hold_every_kind_of_placement():
    decisions = [decision for path in PATHS for decision in last_decisions(read(path)).values()]
    placed = [decision for decision in decisions if decision.phase == "Scheduled" and placement_of(decision)]
    kinds = Counter(last_name(decision.subscription).partition("-")[0] for decision in placed)
    assert [kind for kind in [*KINDS, "task"] if kinds[kind] < 3] == []
    assert sum(len(decision.requests) > 1 for decision in placed) >= 30
    assert sum(bool(decision.nodes) for decision in placed) >= 30
    assert sum("fleet/d" in decision.binding_clusters for decision in placed) >= 30, "that is the one that is down"
    assert {"Nominated", "Preempted", "QuotaExceeded", "InsufficientCapacity"} <= {one.reason for one in decisions}
