"""Decisions with causes, written to a log as a leader would, and a log that counts what is read of it."""

from subsched.model.decision import Cause, Decision, encode_decision
from subsched.model.history import HistoryQuery
from subsched.runtime.history.index import HistoryWriter
from subsched.runtime.history.lookup import look_up


def decision(name, replicas, *, revision=1, time=0.0, cause=None, kind="Subscription", nodes=None):
    """`replicas` is by cluster: a count, or one for each feed."""
    counts = [count if isinstance(count, tuple) else (count,) for count in replicas.values()]
    by_feed = {f"feed-{number}": list(column) for number, column in enumerate(zip(*counts, strict=True))}
    made = Decision(1, kind, name, "u", 1, revision, time, "Scheduled", "", "", list(replicas), by_feed, {}, nodes)
    made.cause = cause or Cause("Created")
    return encode_decision(made)


def numbered(number):
    """Its time and its revision are its number. A few have a name, a namespace and a cluster that are rare."""
    name, cluster = f"team-{number % 20}/app-{number % 3000}", f"fleet/c{number % 50}"
    if number % 7000 == 100:
        name, cluster = "rare/app", "fleet/rare"
    return None, decision(name, {cluster: 1}, revision=number, time=float(number))


async def lead(log, *transactions):
    async with log.writer() as writer:
        history = HistoryWriter(writer.history)
        for changes in transactions:
            history.add(changes)
            await writer.commit([], [], None, history.take())


class Counting:
    def __init__(self, log):
        self.reads = self.records = 0
        self.history_offsets = log.history_offsets
        self._log = log

    async def read_history(self, start, end):
        records = await self._log.read_history(start, end)
        self.reads += 1
        self.records += len(records)
        return records


async def revisions(log, limit=5000, **query):
    """Of all that match, page after page."""
    found, after = [], None
    while True:
        page = await look_up(log, HistoryQuery(**query), limit, after)
        found += [entry.revision for entry in page.items]
        if (after := page.next) is None:
            return found
