"""Replay a failing seed with `python -m tests.engine.property.moves.run --replay SEED`."""

from collections import Counter
from functools import cache

import pytest

from subsched.engine.moves import in_step, pacing
from subsched.engine.moves.turns import Turns
from subsched.placement.moves import steps
from tests.engine.property.moves.run import Run

SEEDS = range(60)


@cache
def seen(seed):
    return Run(seed).play().referee.seen


@pytest.mark.parametrize("seed", SEEDS)
def test_moves_keep_their_promises(seed):
    assert seen(seed)


def test_the_seeds_meet_every_kind_of_move():
    total = sum(map(seen, SEEDS), Counter())
    kinds = [f"cause {what}" for what in ("Drain", "Rebalance", "StepUndone", "Preempted", "Rejected")]
    kinds += [f"step {strategy}" for strategy in ("Replication", "Static", "Spread", "Binpack")]
    kinds += ["a standby in a step", "a rebuild in a step", "second rebalances"]
    assert [kind for kind in kinds if total[kind] < 3] == []


@pytest.mark.parametrize(
    ("owner", "name", "fault", "complaint"),
    [
        (in_step, "starting", lambda *arguments: {}, "left early"),
        (Turns, "may_start", lambda self, subscription: True, "too many move at once"),
        (steps, "step_size", lambda replicas, percent: replicas, r"holds \d+ of"),
        (pacing._Pacer, "_drain", lambda self: None, "stays on a drained cluster"),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, owner, name, fault, complaint):
    monkeypatch.setattr(owner, name, fault)
    for check in "_take_over", "_restore":  # a successor may stumble on the fault first
        monkeypatch.setattr(Run, check, lambda *arguments: None)
    with pytest.raises(AssertionError, match=complaint):
        for seed in SEEDS:
            Run(seed).play()
