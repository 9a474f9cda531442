"""The records of the history topic: each change of a placement with its cause, and an index of those."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from subsched.model.decision import Cause

HISTORY_FORMAT = 1
INDEX_KEY = b"index"  # every other key is a subscription's, and holds a slash


class ClusterChange(Struct, gc=False):
    """Replicas on one cluster, over all feeds. Null means not bound, and 0 bound with no replica that is counted.

    It can both gain and lose: where feeds go different ways, or replicas change nodes.
    """

    cluster: str
    before: int | None
    after: int | None
    gained: int
    lost: int


class HistoryEntry(Struct, omit_defaults=True, gc=False):
    """What one decision changed, and why. One that changed very many clusters is several entries, or parts."""

    format: int
    time: float
    kind: str
    subscription: str
    uid: str | None
    revision: int
    phase: str
    cause: Cause
    clusters: list[ClusterChange]  # only those that changed, in the order of names
    part: int = 1
    parts: int = 1


class IndexBlock(Struct, gc=False):
    """The entries from offset `start` up to `end`. The latest of their times is `time`."""

    start: int
    end: int
    time: float
    names: Annotated[bytes, Meta(description="A big-endian CRC-32 of each subscription, namespace and cluster.")]


class HistoryIndex(Struct, gc=False):
    """Blocks that hold every entry from the start of the first up to this record. It is void at any other offset."""

    format: int
    offset: int
    blocks: list[IndexBlock]


class HistoryQuery(Struct, frozen=True, kw_only=True):
    """An entry must match all that is given. A cluster matches where it changed, and where it is the cause."""

    subscription: str | None = None  # namespace/name
    kind: str | None = None
    cluster: str | None = None
    namespace: str | None = None
    since: float | None = None  # seconds since the epoch

    def matches(self, entry: HistoryEntry) -> bool:
        return (
            self.subscription in (None, entry.subscription)
            and self.kind in (None, entry.kind)
            and (self.namespace is None or entry.subscription.startswith(f"{self.namespace}/"))
            and (self.since is None or entry.time >= self.since)
            and (
                self.cluster in (None, entry.cause.cluster)
                or any(change.cluster == self.cluster for change in entry.clusters)
            )
        )


class HistoryPage(Struct):
    """Entries, newest first. Pass `next` as `after` for older ones, until it is null."""

    items: list[HistoryEntry]
    next: int | None
    warning: str = ""  # why the latest changes are missing, where that is known


encode_history = msgspec.json.Encoder().encode
decode_entry = msgspec.json.Decoder(HistoryEntry).decode
decode_index = msgspec.json.Decoder(HistoryIndex).decode
