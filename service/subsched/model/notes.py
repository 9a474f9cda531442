"""A checkpoint's notes: the state that neither topic holds. They are JSON, and part of its format."""

import math
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from subsched.model.decision import Cause
from subsched.model.objects import Effect, Labels, Taint


class Note(Struct, rename="camel", omit_defaults=True, gc=False):
    digest: int  # CRC-32 of the event that it was written about


class QueueNote(Struct, rename="camel", gc=False):
    place: Literal["active", "backoff", "unschedulable", "in-flight"]
    attempts: int
    deadline: float | None
    entered: float
    arrival: int
    insist: bool


class SubscriptionNote(Note):
    revision: int
    basis: str | None
    queue: QueueNote | None = None
    updated: bool = False
    avoided: list[str] = []
    rebalance: Cause | None = None
    put_off_since: float | None = None
    edited: bool = False
    slow: list[str] = []
    slow_since: float = 0.0
    uid: str | None = None


class OpeningNote(Struct, rename="camel", omit_defaults=True, gc=False):
    since: float
    labels: Labels | None = None
    taints: tuple[Taint, ...] = ()
    uncordoned: bool = False
    sent_at: float = math.inf


class ClusterNote(Note):
    deleted: bool = False
    down_since: float | None = None
    tainted_since: list[tuple[str, Effect, str, float]] = []
    foreign: dict[str, int] | None = None
    loads: dict[str, list[tuple[int, float]]] = {}  # by resource: each level of foreign load, and since when
    up_since: float | None = None
    silent_since: float | None = None
    overdrawn: bool = False  # more is reserved than it has; without `shrunk_since`, that was adopted
    shrunk_since: float | None = None
    draining_since: float | None = None
    openings: list[OpeningNote] = []


SomeNote = TypeVar("SomeNote", bound=Note)
encode_note = msgspec.json.Encoder().encode


def decode_note(encoded: bytes | None, kind: type[SomeNote]) -> SomeNote | None:
    """Safety never rests on a note, so one that cannot be read is as good as none."""
    try:
        return None if encoded is None else msgspec.json.decode(encoded, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
