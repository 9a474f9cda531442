"""Compaction in the simulation. It waits only for what Kafka's compaction lag would give a leader the time to do."""

import json
import math

from subsched.runtime.memory.log import TOMBSTONE_RETENTION_SECONDS
from subsched.runtime.ports import Topic


def compact(log, checker, now):
    traffic = checker.traffic
    traffic.outbox.see_compaction()
    for partition in log.topics[Topic.DECISIONS]:
        partition.compact(now, now - TOMBSTONE_RETENTION_SECONDS)
    decided = {record.key: record.value for part in log.topics[Topic.DECISIONS] for record in part.records}
    unmended = [record.timestamp / 1000 for record in overruled(log, traffic)] if traffic.is_mended else []
    # A delete that names a successor's uid withdraws a placement only beside the record that brought that successor.
    undecided = {key for key in _deleted_keys(log) if decided.get(key)}
    records = [record for partition in log.topics[Topic.EVENTS] for record in partition.records]
    unmended += [record.timestamp / 1000 for record in records if record.key in undecided and record.value]
    until = min(now, min([*unmended, traffic.clusters.oldest_unrecorded(known_cpu(log))]) - 1)
    for number, partition in enumerate(log.topics[Topic.EVENTS]):
        before = {record.offset for record in partition.records}
        # A delete that expires before any leader has answered it leaves an orphan, by design. A take-over that
        # is short of room for dead letters commits offsets early, so those alone do not show what is answered.
        unread = [record for record in _last(partition) if record.value is None and decided.get(record.key)]
        unread += [record for record in partition.records if record.offset >= log.consumed.get(number, 0)]
        oldest_unread = min((record.timestamp / 1000 for record in unread), default=now)
        partition.compact(until, min(now - TOMBSTONE_RETENTION_SECONDS, oldest_unread - 1))
        gone = before - {record.offset for record in partition.records}
        checker.compacted_unread |= {(number, offset) for offset in gone}


def overruled(log, traffic):
    """Good records that compaction would lose to a bad or stale one, or would bring back from under a tombstone."""
    partitions, records = log.topics[Topic.EVENTS], []
    deleted, newest = _deleted_keys(log), {}
    for number, partition in enumerate(partitions):
        for record in partition.records:
            if (number, record.offset) not in traffic.masks:
                newest[record.key] = max(record.timestamp, newest.get(record.key, 0))
    for number, partition in enumerate(partitions):
        good = {record.key: record for record in partition.records if (number, record.offset) not in traffic.masks}
        for record in _last(partition):
            if (number, record.offset) in traffic.masks:
                before = good.get(record.key)
                if before and not _is_delete(before) and before.timestamp == newest[record.key]:
                    records.append(before)
            elif record.key in deleted and not _is_delete(record):
                records.append(record)
    return records


def litter(log):
    """Records that compaction would keep for ever, though their objects are gone."""
    deleted, requests = _deleted_keys(log), (b"Rebalance/", b"Rejection/")
    records = [record for record in _all_last(log) if record.value]
    return [one for one in records if (_is_delete(one) and one.key in deleted) or one.key.startswith(requests)]


def known_cpu(log):
    records = sorted(_all_last(log), key=lambda record: record.timestamp)
    bodies = {record.key: record.value for record in records if record.key.startswith(b"KnownCapacity/")}
    known = [json.loads(body) for body in bodies.values() if body]
    return {one["cluster"].removeprefix("fleet/"): int(one["allocatable"].get("cpu", -1)) for one in known}


def check_left_whole(log, traffic):
    """Gives what is wrong with the events topic of a fleet that is quiet."""
    if traffic.clusters.oldest_unrecorded(known_cpu(log)) < math.inf:
        return ["a capacity is not recorded"]
    return [*overruled(log, traffic), *litter(log)] if traffic.is_mended else []


def _deleted_keys(log):
    """But for a KnownCapacity: an old one does no harm, and a leader that finds it deletes it again."""
    newest = {record.key: record for record in sorted(_all_last(log), key=lambda record: record.timestamp)}
    return {key for key, record in newest.items() if _is_delete(record) and not key.startswith(b"KnownCapacity/")}


def _last(partition):
    return {record.key: record for record in partition.records}.values()


def _all_last(log):
    return [record for partition in log.topics[Topic.EVENTS] for record in _last(partition)]


def _is_delete(record):
    return record.value is None or record.value.startswith(b'{"type": "DELETED"')
