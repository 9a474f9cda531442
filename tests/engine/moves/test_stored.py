"""A snapshot that was taken in the middle of a drain, and must always open. Never change the sample."""

import json
from pathlib import Path

import pytest

from subsched.engine.simulation import Simulation
from subsched.model.decision import read_decision
from subsched.model.errors import InvalidInput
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


@pytest.mark.parametrize(
    "forge",
    [
        lambda move: move["added"][0]["clusters"].update({"fleet/b": 2**40}),
        lambda move: move["added"].extend(move["added"]),
        lambda move: move.update(since=1e300),
    ],
)
def test_a_decision_with_an_impossible_move_is_refused(forge):
    key = "Subscription/shop/later"
    decision = json.loads(json.loads(SAMPLE.read_text())["decisions"][key])
    forge(decision["move"])
    with pytest.raises(InvalidInput, match="its move does not go with the rest"):
        read_decision(key, json.dumps(decision).encode())
