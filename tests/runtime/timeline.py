"""What was said about each object and when, and so what a leader may have believed at any time.

A leader reads late. An event may be in force from when it is sent, until the committed offsets pass its successor.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

from subsched.runtime.ports import Topic
from tests.runtime.virtual_time import clock


@dataclass
class Fact:
    value: object
    sent_at: float
    read_by: float = math.inf


class Timeline:
    def __init__(self, log):
        self.log = log
        self.facts = defaultdict(lambda: [Fact(None, -math.inf, -math.inf)])  # by subject, oldest first
        self.watched_since = math.inf  # the present leader has read every event that was sent after this
        self._unread = []  # partition, offset and fact
        self._epoch = 0

    def send(self, message, subject, value):
        [(partition, end)] = self.log.append(Topic.EVENTS, [message]).items()
        self.facts[subject].append(fact := Fact(value, clock()))
        self._unread.append((partition, end - 1, fact))
        return partition, end - 1

    def see_commit(self):
        if self._epoch != self.log.epoch:
            self._epoch, self.watched_since = self.log.epoch, clock()
        for partition, offset, fact in self._unread:
            if offset < self.log.consumed.get(partition, 0):
                fact.read_by = clock()
        self._unread = [item for item in self._unread if item[2].read_by == math.inf]

    def may_have_skipped(self):
        self.watched_since = clock()

    def span(self, subject, start, end):
        """The indices of the facts that may have been in force at some time between the two."""
        facts = self.facts[subject]
        last = next(index for index in reversed(range(len(facts))) if facts[index].sent_at <= end)
        first = next(index for index in reversed(range(last + 1)) if facts[index].read_by < start)
        return range(first, last + 1)

    def believed(self, subject, start, end=None):
        return [self.facts[subject][index].value for index in self.span(subject, start, end or start)]

    def latest(self, subject):
        return self.facts[subject][-1].value
