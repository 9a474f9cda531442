"""Batches of events as bytes, to pass between two processes of one command. Nothing is stored in this form."""

import pickle
from collections.abc import Callable, Iterable
from io import BytesIO
from itertools import chain, islice
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from subsched.model.objects import Event, Feed, Needs, Policy, Subscription
from subsched.model.sharing import SharedValues

Columns = dict[str, Iterable[Any]]  # by field

# Equal policies and needs are one object, and must still be when they arrive in different batches.
_pickled: SharedValues[Policy | Needs, bytes] = SharedValues(pickle.dumps, lambda value: len(pickle.dumps(value)))
_unpickled: SharedValues[bytes, Policy | Needs] = SharedValues(pickle.loads, len)


def pickle_events(events: list[Event], *, sources: bool = True) -> bytes:
    """Subscriptions go as columns, which takes half the time of one by one."""
    outer = _columns(Event, events)
    if not sources:
        outer["source"] = [b""] * len(events)
    parts: list[Columns] = [outer]
    if all(type(found) is Subscription for found in outer["object"]):
        inner = _columns(Subscription, outer["object"])
        parts += inner, _columns(Feed, chain.from_iterable(inner["feeds"]))
        outer["object"], inner["feeds"] = (), list(map(len, inner["feeds"]))
    pickler = pickle.Pickler(buffer := BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {Policy: _reduce_shared, Needs: _reduce_shared}
    pickler.dump(parts)
    return buffer.getvalue()


def unpickle_events(pickled: bytes) -> list[Event]:
    outer, *parts = pickle.loads(pickled)
    if parts:
        inner, feeds = parts[0], map(Feed, *parts[1].values())
        inner["feeds"] = [(next(feeds),) if count == 1 else tuple(islice(feeds, count)) for count in inner["feeds"]]
        outer["object"] = map(Subscription, *inner.values())
    return list(map(Event, *outer.values()))


def _columns(kind: type[Struct], rows: Iterable[Any]) -> Columns:
    columns = list(zip(*map(astuple, rows), strict=True)) or [()] * len(kind.__struct_fields__)
    return dict(zip(kind.__struct_fields__, columns, strict=True))


def _reduce_shared(value: Any) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    return _shared, (_pickled[value],)


def _shared(pickled: bytes) -> Policy | Needs:
    return _unpickled[pickled]
