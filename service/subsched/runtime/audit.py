"""Finds what the events topic is owed below a checkpoint of a release that kept no `debts`.

It must be done while the checkpoint is there: it may hold the only good version of an object, and the only sign that
a version in an old partition was deleted.
"""

from contextlib import aclosing

from subsched.model.kinds import KINDS
from subsched.runtime.ports import Log, Topic
from subsched.runtime.replica import Replica
from subsched.runtime.scan import scan

UNKNOWN_THEN = ("Cordon", "KnownCapacity")  # such a release skipped these, so that it lacks one says nothing


async def audit_events(log: Log, replica: Replica) -> None:
    objects, debts, ends = replica.versions.objects, replica.versions.debts, replica.events.offsets
    async with aclosing(scan(log, Topic.EVENTS, {}, ends)) as batches:
        async for partition, records in batches:
            for record in records:
                key = (record.key or b"").decode(errors="replace")
                kind = key.partition("/")[0]
                if record.offset >= ends[partition] or kind not in KINDS or kind in UNKNOWN_THEN:
                    continue
                if record.value == objects.get(key):
                    debts.clear(key, partition)
                else:
                    debts.owe(key, [partition])
