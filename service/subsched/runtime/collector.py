"""Keeps Python's garbage collector off the long-lived state.

A full collection walks every container, which takes seconds at a million subscriptions. So once one is slow, its
survivors are frozen and never walked again. That happens only as the state grows, so little garbage is frozen too.
"""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager

SLOW_COLLECTION_SECONDS = 0.03
OLDEST_GENERATION = 2
THRESHOLDS = (10_000, 5, 2)  # fewer young collections than by default, and a full one before much has gathered


@contextmanager
def sparing_old_objects() -> Iterator[None]:
    started_at = 0.0

    def freeze_if_slow(phase: str, info: dict[str, int]) -> None:
        nonlocal started_at
        if phase == "start":
            started_at = time.thread_time()
        elif info["generation"] == OLDEST_GENERATION and time.thread_time() - started_at > SLOW_COLLECTION_SECONDS:
            gc.freeze()

    thresholds = gc.get_threshold()
    gc.set_threshold(*THRESHOLDS)
    gc.callbacks.append(freeze_if_slow)
    try:
        yield
    finally:
        gc.callbacks.remove(freeze_if_slow)
        gc.set_threshold(*thresholds)


def release() -> None:
    """Call when an engine is dropped, so that the next full collection can free its cycles."""
    gc.unfreeze()
