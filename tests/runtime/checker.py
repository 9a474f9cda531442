"""Judges one fleet by its topics alone, with no code in common with the engine."""

import json

from chaos.rules.decision import Decision
from chaos.rules.progress import check_settled
from chaos.rules.promise import require
from subsched.runtime.ports import Topic
from tests.runtime.room_checks import check_failover_target, check_room

NOT_NEWS = dict.fromkeys(("time", "message", "revision", "cause", "owed"))


def _read(message):
    """With the clusters' bare names."""
    return json.loads(message.value.replace(b"fleet/", b""))


def _identity(record):
    return [record[field] for field in ("subscription", "uid", "revision", "cause")]


class Checker:
    def __init__(self, traffic, judge):
        self.traffic, self.judge = traffic, judge
        self.step_edges = 0  # decisions that started or ended a step
        self.lettered = set()
        self.compacted_unread = set()  # bad records that may have gone before any leader read them
        self._caused, self._recorded = [], []  # decisions with a cause, and history entries, since the last comparison
        self._epoch_by_version = {}
        self._stored_epoch = 0
        self._awaits_refill = False

    def see(self, topic, messages):
        """Check safety as each transaction commits."""
        if topic is Topic.DECISIONS:
            self.traffic.outbox.see_commit()
            if self._awaits_refill and messages:
                self._see_refill(messages)
            else:
                self._see_transaction(messages)
        elif topic is Topic.HISTORY:
            self._recorded += [_identity(_read(message)) for message in messages if b'"cause"' in message.value]
        elif topic is Topic.DEAD_LETTERS:
            for letter in map(_read, messages):
                origin = letter["partition"], letter["offset"]
                require(origin in self.traffic.refused, "a good record is a dead letter", letter)
                require(origin not in self.lettered, "a dead letter is repeated", letter)
                self.lettered.add(origin)

    def see_loss(self, topic):
        """Of a fleet that was quiet."""
        self._awaits_refill |= topic is Topic.DECISIONS and bool(self.judge.last)
        if topic is Topic.EVENTS:
            self.traffic.outbox.see_loss()
            for places in (self.traffic.refused, self.traffic.masks, self.lettered, self.compacted_unread):
                places.clear()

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
        traffic, last = self.traffic, self.judge.last
        require(not self._awaits_refill, "the decisions topic stays empty")
        require(last.keys() == traffic.wishes.keys(), f"{[*last]} are decided, not {[*traffic.wishes]}")
        missing = traffic.refused - self.lettered - self.compacted_unread
        require(not missing, "no dead letter for", missing)
        for name, wish in traffic.wishes.items():
            decision = last[name]
            require(decision.wish == wish, "lost", wish)
            is_full = decision.replicates or decision.held.total() == wish.replicas
            require(is_full or not decision.is_whole, "the wrong phase", wish, decision)
            check_settled(decision, self.judge, traffic.clusters.room(wish.cpu), reserves=traffic.has_teams)

    def _see_refill(self, messages):
        """It has each decision again, or its successors, which have no history."""
        self._awaits_refill, last = False, self.judge.last
        names = [message.key.decode().rpartition("/")[2] for message in messages]
        require(last.keys() <= set(names), "the decisions topic is not filled again", last.keys() - names)
        known = [decision.body for decision in last.values()]
        self._see_transaction([message for message in messages if not message.value or _read(message) not in known])
        self._caused = self._recorded.copy()

    def _see_transaction(self, messages):
        bodies = [_read(message) for message in messages if message.value]
        decisions = [Decision(body, self.traffic.history[body["uid"], body["observedGeneration"]]) for body in bodies]
        self._caused += [_identity(body) for body in bodies if "cause" in body]
        in_turn = iter(decisions)
        for message in messages:
            if message.value:
                self._check(self.judge.see(next(in_turn), decisions))
            else:
                old = self.judge.last.pop(message.key.decode().rpartition("/")[2], None)
                require(old and old.body["phase"] == "Deleted", f"the tombstone of {message.key} follows", old)
        self.judge.end_transaction()

    def _check(self, change):
        old, new = change.old, change.new
        self.step_edges += change.starts_step or change.ends_step
        self.traffic.start_replicas(new)
        require(new.body["revision"] == old.body["revision"] + 1, "a revision out of turn", change)
        require(new.body | NOT_NEWS != old.body | NOT_NEWS, "published twice", change)
        require(new.wish.generation >= old.wish.generation, "went back", change)
        for check in (*self.judge.budget_checks, *self.judge.cause_checks):
            check(change)
        check_room(change, self.traffic.outbox.watched_since)
        check_failover_target(change, self.traffic.outbox.watched_since)
