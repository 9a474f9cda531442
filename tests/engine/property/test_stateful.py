"""Replay a failing seed with `python -m tests.engine.property.run --replay SEED`; `--seeds FIRST END` runs more."""

import os
import subprocess
import sys
from collections import Counter
from functools import cache

import pytest

from subsched.engine.commit import Commit
from subsched.engine.waking import wakeups
from subsched.engine.waking.watchers import Watchers
from subsched.placement.needs import Needs
from subsched.placement.preemption.trial import Trial
from tests.engine.property.run import Run

SEEDS = range(50)


@cache
def outcome(seed):
    run = Run(seed).play()
    return run.digest(), run.referee.seen


@pytest.mark.parametrize("seed", SEEDS)
def test_the_promises_hold(seed):
    outcome(seed)


def test_the_seeds_meet_every_rule():
    seen = sum((outcome(seed)[1] for seed in SEEDS), Counter())
    reasons = "NoMatchingCluster NoEligibleCluster InsufficientCapacity WaitingForFeeds ConstraintUnsatisfiable"
    reasons += " QuotaExceeded Nominated Preempted Rejected Deleted"
    comparisons = [f"compared {strategy}" for strategy in ("Replication", "Static", "Spread", "Binpack")]
    assert [
        what for what in [*reasons.split(), *comparisons, "preemptions", "restores", "rebuilds"] if seen[what] < 5
    ] == []


def test_another_hash_seed_gives_the_same_bytes(pytestconfig):
    script = "from tests.engine.property.run import Run; print(*(Run(seed).play().digest() for seed in range(3)))"
    environment = os.environ | {"PYTHONHASHSEED": "12345"}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath, env=environment)
    assert printed.decode().split() == [outcome(seed)[0] for seed in range(3)]


@pytest.mark.parametrize(
    ("owner", "method", "fault", "complaint"),
    [
        (wakeups, "needs_of", lambda *_, **__: Needs([], [], False), "is left alone|was ahead in the queue"),
        (Watchers, "is_disturbed", lambda self, subscription: False, "is left alone"),
        (Trial, "spare", lambda self, batch: None, "could be spared"),
        (Commit, "_release", lambda self, subscription: None, "not a recount|the reference gives|is left alone"),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, owner, method, fault, complaint):
    monkeypatch.setattr(owner, method, fault)
    with pytest.raises(AssertionError, match=complaint):
        for seed in SEEDS:
            Run(seed).play()
