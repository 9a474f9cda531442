"""Sends a fleet's events, and notes when each was sent and by when it must have been read."""

import math

from chaos.rules.facts import Fact
from subsched.runtime.ports import Topic
from tests.runtime.virtual_time import clock


class Outbox:
    def __init__(self, log):
        self._log = log
        self.watched_since = math.inf  # the present leader has read every event that was sent after this
        self._unread = []  # partition, offset and fact
        self._epoch = 0

    @property
    def partitions(self):
        return len(self._log.topics[Topic.EVENTS])

    def send(self, message, series=None, value=None):
        """Gives its partition and offset."""
        [(partition, end)] = self._log.append(Topic.EVENTS, [message]).items()
        if series:
            series.append(fact := Fact(value, clock()))
            self._unread.append((partition, end - 1, fact))
        return partition, end - 1

    def see_commit(self):
        if self._epoch != self._log.epoch:
            self._epoch, self.watched_since = self._log.epoch, clock()
        for partition, offset, fact in self._unread:
            if offset < self._log.consumed.get(partition, 0):
                fact.read_by = clock()
        self._unread = [item for item in self._unread if item[2].read_by == math.inf]

    def see_loss(self):
        for *_, fact in self._unread:
            fact.read_by = clock()
        self._unread = []

    def see_compaction(self):
        self.watched_since = clock()
