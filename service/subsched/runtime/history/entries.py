"""A history entry is the difference between two decisions."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from subsched.model.decision import Cause
from subsched.model.history import HISTORY_FORMAT, ClusterChange, HistoryEntry, encode_history
from subsched.model.limits import MAX_NAME_CHARACTERS

MAX_TEXT_CHARACTERS = 2 * MAX_NAME_CHARACTERS + 1
PART_NUMBERS_BYTES = 40


class _Placed(Struct, rename="camel", gc=False):
    """The leader decodes two decisions for each entry, so it skips the fields that it can."""

    binding_clusters: list[str]
    replicas: dict[str, list[int]]
    nodes: dict[str, list[dict[str, int]]] | None = None


class _Decided(_Placed, kw_only=True):
    time: float
    kind: str
    subscription: str
    uid: str | None
    revision: int
    phase: str
    cause: Cause


_decode_placed = msgspec.json.Decoder(_Placed).decode
_decode_decided = msgspec.json.Decoder(_Decided).decode


def entry_of(previous: bytes | None, decision: bytes) -> HistoryEntry:
    new = _decode_decided(decision)
    after = _totals(new)
    if previous is None:
        changes = [ClusterChange(name, None, count, count, 0) for name, count in after.items()]
    else:
        changes = _changes(_decode_placed(previous), new, after)
    return HistoryEntry(
        HISTORY_FORMAT, new.time, new.kind, new.subscription, new.uid, new.revision, new.phase, new.cause, changes
    )


def in_parts(entry: HistoryEntry, max_bytes: int) -> list[HistoryEntry]:
    """The entry as several, none of more than `max_bytes`. The smallest topic that is used leaves room for that."""
    cause = entry.cause
    # The scheduler accepts no name this long, but it takes what others wrote to the decisions topic as it is.
    bare = replace(
        entry,
        kind=entry.kind[:MAX_NAME_CHARACTERS],
        subscription=entry.subscription[:MAX_TEXT_CHARACTERS],
        uid=_cut(entry.uid),
        cause=Cause(cause.what, _cut(cause.cluster), _cut(cause.subscription), _cut(cause.request)),
        clusters=[],
    )
    room = max_bytes - len(encode_history(bare)) - PART_NUMBERS_BYTES
    groups: list[list[ClusterChange]] = [[]]
    left = room
    for change in entry.clusters:
        change.cluster = change.cluster[:MAX_TEXT_CHARACTERS]
        size = len(encode_history(change)) + 1
        if size > left:
            groups.append([])
            left = room
        groups[-1].append(change)
        left -= size
    return [replace(bare, clusters=group, part=part, parts=len(groups)) for part, group in enumerate(groups, 1)]


def _cut(text: str | None) -> str | None:
    return text and text[:MAX_TEXT_CHARACTERS]


def _totals(placed: _Placed) -> dict[str, int]:
    lists = list(filter(None, placed.replicas.values()))
    if not lists:
        return dict.fromkeys(placed.binding_clusters, 0)
    totals = lists[0] if len(lists) == 1 else map(sum, zip(*lists, strict=True))
    return dict(zip(placed.binding_clusters, totals, strict=True))


def _changes(old: _Placed, new: _Placed, after: dict[str, int]) -> list[ClusterChange]:
    before = _totals(old)
    gains: dict[str, int] = {}
    if not _totals_tell_all(old, new):
        for name, count in _gains(old, new):
            gains[name] = gains.get(name, 0) + count
    changes = []
    for name in after if old.binding_clusters == new.binding_clusters else sorted(before | after):
        had, has = before.get(name), after.get(name)
        if had != has or name in gains:
            growth = (has or 0) - (had or 0)
            gained = gains.get(name) or (growth if growth > 0 else 0)
            changes.append(ClusterChange(name, had, has, gained, gained - growth))
    return changes


def _totals_tell_all(old: _Placed, new: _Placed) -> bool:
    """Whether no cluster can both gain and lose. It is nearly always so, and much quicker."""
    if not new.replicas:
        return True
    if new.nodes or new.replicas.keys() != old.replicas.keys():
        return False
    rebound, changed = old.binding_clusters != new.binding_clusters, 0
    for feed, counts in new.replicas.items():
        if counts != old.replicas[feed] or (rebound and counts):
            changed += 1
    return changed <= 1


def _gains(old: _Placed, new: _Placed) -> Iterator[tuple[str, int]]:
    """For each feed, the clusters where replicas start. Those that change nodes start anew."""
    columns = {name: column for column, name in enumerate(old.binding_clusters)}
    for feed, counts in new.replicas.items():
        had = old.replicas.get(feed)
        old_nodes, new_nodes = old.nodes and old.nodes.get(feed), new.nodes and new.nodes.get(feed)
        for at, count in enumerate(counts):
            name = new.binding_clusters[at]
            if had and (column := columns.get(name)) is not None:
                count -= had[column]
                if old_nodes and new_nodes and (were := old_nodes[column]):
                    count = max(count, sum([max(0, now - were.get(node, 0)) for node, now in new_nodes[at].items()]))
            if count > 0:
                yield name, count
