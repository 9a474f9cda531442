"""A snapshot that was taken in the middle of a drain, and must always open. Never change the sample."""

import json
from pathlib import Path

from subsched.engine.simulation import Simulation
from tests.scenario import Scenario, cluster, spread, where

SAMPLE = Path(__file__).parents[2] / "samples" / "moves-1.json"


def test_all_that_it_holds_goes_on():
    sections = json.loads(SAMPLE.read_text())
    snapshot = {name: {key: value.encode() for key, value in entries.items()} for name, entries in sections.items()}
    fleet = Scenario(concurrentMoves=1)
    fleet.simulation = Simulation(fleet.config, trace=True, snapshot=snapshot, now=1040)
    assert fleet.until(1059) == []
    fleet.send(cluster("d", 9, pool="side"), spread(5, "large", on=[where(name="c")]))
    fleet.until(5000)
    assert fleet.placed() == {"b": 8}  # the drain that waited for its turn
    assert fleet.placed("later").keys() == {"b", "e"}  # the step under way
    assert fleet.placed("short") == {"c": 4, "d": 2}  # what was owed
    assert fleet.placed("large") == {}  # the capacity that was known
