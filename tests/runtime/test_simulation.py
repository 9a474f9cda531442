"""Replay a failing seed with `python -m tests.runtime.simulation --replay SEED`."""

import math

import pytest
from msgspec.structs import replace

from chaos.rules.promise import BrokenPromise
from subsched.runtime import follower, recovery
from subsched.runtime.checkpointer import Position
from subsched.runtime.committer import Committer
from subsched.runtime.debts import Debts
from subsched.runtime.ingest import Ingest
from subsched.runtime.memory.log import MemoryWriter
from subsched.runtime.memory.store import MemoryStore
from subsched.runtime.mender import Mender
from subsched.runtime.origins import Origins
from subsched.runtime.ports import Fenced, LogError
from tests.runtime import world
from tests.runtime.simulation import simulate

SEEDS = range(80)
MAX_SEEDS = 200  # to find a planted fault
RARE_SEEDS = (162, 27, 24)  # each shows a planted fault that few others do, so they go first


@pytest.mark.parametrize("seed", SEEDS)
def test_promises_hold_through_faults(seed):
    simulate(seed)


@pytest.mark.parametrize("seed", range(20))
def test_promises_hold_with_teams(seed):
    simulate(seed, teams=True)


@pytest.mark.parametrize("seed", range(3))
def test_a_seed_replays(seed):
    history = simulate(seed)
    assert simulate(seed) == history
    assert simulate(seed + 1) != history


def no_fence(monkeypatch):
    commit = MemoryWriter.commit

    def commit_as_the_newest(writer, *batch):
        writer._epoch = writer._log.epoch
        return commit(writer, *batch)

    monkeypatch.setattr(MemoryWriter, "commit", commit_as_the_newest)


def checkpoint_before_commit(monkeypatch):
    publish = Committer._publish

    def checkpoint_first(committer, batch):
        position = Position(batch.events, dict(committer._replica.decisions.offsets), batch.current_at)
        committer._checkpointer.advance(position, batch.changes, None)
        committer._context.conditions.notify()
        return publish(committer, batch)

    monkeypatch.setattr(Committer, "_publish", checkpoint_first)


def commit_retried_after_an_unknown_outcome(monkeypatch):
    change = world.Process.change

    async def change_twice(process, error, request):
        try:
            return await change(process, error, request)
        except Fenced:
            raise
        except LogError:
            return await change(process, error, request)

    monkeypatch.setattr(world.Process, "change", change_twice)


def leading_before_the_log_is_read(monkeypatch):
    monkeypatch.setattr(follower, "covers", lambda offsets, ends: True)


def checkpoint_written_on_any_version(monkeypatch):
    monkeypatch.setattr(MemoryStore, "_check_version", lambda store, expected: None)


def dead_letters_sent_again_on_replay(monkeypatch):
    monkeypatch.setattr(Ingest, "_is_owed", lambda ingest, partition, offset: True)


def checkpoint_trusted_after_tombstones_expire(monkeypatch):
    check = recovery.check_usable
    monkeypatch.setattr("subsched.runtime.cursor.MIN_CATCH_UP_SECONDS", math.inf)
    monkeypatch.setattr(recovery, "check_usable", lambda head, *rest: check(replace(head, time=math.inf), *rest))


def mends_that_look_at_no_later_record(monkeypatch):
    monkeypatch.setattr(Mender, "_is_newer", lambda *_: False)


def nothing_owed_to_the_events_topic(monkeypatch):
    monkeypatch.setattr(Debts, "owe", lambda *_: None)


def partitions_taken_in_the_order_read(monkeypatch):
    monkeypatch.setattr(Origins, "is_superseded", lambda *_: False)


def a_lost_topic_taken_as_empty(monkeypatch):
    async def nothing(*_):
        return set()

    monkeypatch.setattr(recovery, "lost_topics", nothing)
    monkeypatch.setattr(recovery, "check_rebuild", nothing)
    monkeypatch.setattr(follower, "stop_for_lost_topic", lambda *_: None)


@pytest.mark.parametrize(
    "plant",
    [
        no_fence,
        checkpoint_before_commit,
        commit_retried_after_an_unknown_outcome,
        leading_before_the_log_is_read,
        checkpoint_written_on_any_version,
        dead_letters_sent_again_on_replay,
        checkpoint_trusted_after_tombstones_expire,
        mends_that_look_at_no_later_record,
        nothing_owed_to_the_events_topic,
        partitions_taken_in_the_order_read,
        a_lost_topic_taken_as_empty,
    ],
)
def test_a_planted_fault_is_caught(plant, monkeypatch):
    plant(monkeypatch)
    with pytest.raises(BrokenPromise):
        for seed in (*RARE_SEEDS, *range(MAX_SEEDS)):
            simulate(seed)
