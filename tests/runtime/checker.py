"""Judges one fleet by its topics alone, with no code in common with the engine."""

import json

from subsched.runtime.ports import Topic
from tests.runtime.checks import moves
from tests.runtime.checks.causes import check_cause
from tests.runtime.checks.change import Change, Decision
from tests.runtime.checks.progress import check_settled
from tests.runtime.checks.room import check_room
from tests.runtime.checks.violation import require

NOT_NEWS = dict.fromkeys(("time", "message", "revision", "cause", "owed"))


def _identity(record):
    return [record[field] for field in ("subscription", "uid", "revision", "cause")]


class Checker:
    def __init__(self, traffic, config):
        self.traffic, self.config = traffic, config
        self.last = {}  # by subscription's name: its last decision, until its tombstone
        self.step_edges = 0  # decisions that started or ended a step
        self.lettered = set()
        self.compacted_unread = set()  # bad records that may have gone before any leader read them
        self._caused, self._recorded = [], []  # decisions with a cause, and history entries, since the last comparison
        self._created_at = {}  # by uid
        self._requests = moves.Requests()
        self._epoch_by_version = {}
        self._stored_epoch = 0

    def see(self, topic, messages):
        """Check safety as each transaction commits."""
        if topic is Topic.DECISIONS:
            self.traffic.timeline.see_commit()
            decisions = [message.value and self._read(message.value) for message in messages]
            for message, decision in zip(messages, decisions, strict=True):
                self._see_decision(message.key.decode().rpartition("/")[2], decision, filter(None, decisions))
            self._requests.end_transaction()
            self._caused += [_identity(one.body) for one in decisions if one and "cause" in one.body]
        elif topic is Topic.HISTORY:
            self._recorded += [_identity(json.loads(one.value)) for one in messages if b'"cause"' in one.value]
        elif topic is Topic.DEAD_LETTERS:
            for message in messages:
                letter = json.loads(message.value)
                origin = letter["partition"], letter["offset"]
                require(origin in self.traffic.refused, "a good record is a dead letter", letter)
                require(origin not in self.lettered, "a dead letter is repeated", letter)
                self.lettered.add(origin)

    def check_history(self):
        """Between transactions."""
        require(self._recorded == self._caused, "the history disagrees", self._recorded, self._caused)
        self._caused, self._recorded = [], []

    def see_checkpoint(self, head, epoch):
        require(epoch >= self._stored_epoch, "a deposed leader wrote over its successor's checkpoint")
        self._stored_epoch = self._epoch_by_version[head.version] = epoch

    def see_rollback(self, head):
        self._stored_epoch = self._epoch_by_version[head.version] if head else 0

    def check_progress(self):
        """Once faults and traffic have stopped, and every timer has run out."""
        traffic = self.traffic
        require(self.last.keys() == traffic.wishes.keys(), f"{[*self.last]} are decided, not {[*traffic.wishes]}")
        missing = traffic.refused - self.lettered - self.compacted_unread
        require(not missing, "no dead letter for", missing)
        for name, wish in traffic.wishes.items():
            require(self.last[name].wish == wish, "lost", wish)
            check_settled(self.last[name], traffic)

    def _read(self, value):
        body = json.loads(value)
        return Decision(body, self.traffic.history[body["uid"], body["observedGeneration"]])

    def _see_decision(self, name, new, transaction):
        old = self.last.pop(name, None)
        if new is None:
            require(old and old.body["phase"] == "Deleted", f"the tombstone of {name} follows", old)
            return
        self.last[name] = new
        self.traffic.load.change(old, new, new.time)
        if old and (old.wish.uid != new.wish.uid or old.body["phase"] == "Deleted"):
            old = None
        change = Change(old, new, self.traffic, self.config)
        require(new.body["revision"] == (old.body["revision"] + 1 if old else 1), "a revision out of turn", change)
        self.step_edges += change.starts_step or change.ends_step
        if new.body["phase"] == "Deleted":
            require(change.what == "Deleted" or not change.left, "a change without a cause", change)
            return
        self.traffic.start_replicas(new)
        if old:
            self._check_change(change, transaction)
        else:
            self._created_at[new.wish.uid] = new.time
            require(change.what == "Created" or not change.entered, "a change without a cause", change)
        moves.check_surge(change)
        moves.check_concurrency(self.last.values(), self.config.concurrent_moves)
        check_room(change)

    def _check_change(self, change, transaction):
        old, new = change.old, change.new
        require(new.body | NOT_NEWS != old.body | NOT_NEWS, "published twice", change)
        require(new.wish.generation >= old.wish.generation, "went back", change)
        moves.check_never(change)
        moves.check_floor(change)
        moves.check_wait(change)
        self._requests.check(change)
        check_cause(change, transaction, self._created_at[new.wish.uid])
