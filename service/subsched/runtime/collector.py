"""Keeps Python's garbage collector off the long-lived state.

A full collection walks every container, which takes seconds at a million subscriptions. So once one is slow, its
survivors are frozen and never walked again. That happens only as the state grows, so little garbage is frozen too.
"""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary, WeakSet

SLOW_COLLECTION_SECONDS = 0.03
OLDEST_GENERATION = 2
LARGE_STATE_OBJECTS = 5000
THRESHOLDS = (10_000, 5, 2)  # fewer young collections than by default, and a full one before much has gathered

_dropped: WeakSet[object] = WeakSet()  # while a request still holds one of these, freezing would keep it for good
_objects_when_collected: WeakKeyDictionary[object, int] = WeakKeyDictionary()


@contextmanager
def sparing_old_objects() -> Iterator[None]:
    started_at = 0.0

    def freeze_if_slow(phase: str, info: dict[str, int]) -> None:
        nonlocal started_at
        if phase == "start":
            started_at = time.thread_time()
        slow = time.thread_time() - started_at > SLOW_COLLECTION_SECONDS
        if phase == "stop" and slow and info["generation"] == OLDEST_GENERATION and not _dropped:
            gc.freeze()

    thresholds = gc.get_threshold()
    gc.set_threshold(*THRESHOLDS)
    gc.callbacks.append(freeze_if_slow)
    try:
        yield
    finally:
        gc.callbacks.remove(freeze_if_slow)
        gc.set_threshold(*thresholds)


def note_size(engine: object, objects: int) -> None:
    """Collect each time that a state has doubled. It has few containers, so else the first walk might be of it all."""
    if objects >= max(LARGE_STATE_OBJECTS, 2 * _objects_when_collected.get(engine, 0)):
        _objects_when_collected[engine] = objects
        gc.collect()


def release(engine: object) -> None:
    """Call when an engine is dropped, so that a full collection can free its cycles."""
    _dropped.add(engine)
    gc.unfreeze()


def collect_released(objects: int) -> None:
    """Before the next state is loaded. It has few containers, so loading it would start no full collection."""
    if objects >= LARGE_STATE_OBJECTS:
        gc.collect()


@contextmanager
def releasing_on_error(engine: object) -> Iterator[None]:
    try:
        yield
    except Exception:
        release(engine)
        raise
