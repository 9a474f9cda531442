"""Giving a kernel a core of its own."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


def in_a_thread(call: Callable[[], Result]) -> Callable[[], Result]:
    """Starting a thread hands it the interpreter at once. One that was waiting in a pool would get it 5 ms later."""
    pool = ThreadPoolExecutor(1)
    try:
        future = pool.submit(call)
    except RuntimeError:  # no thread is to be had
        return call
    pool.shutdown(wait=False)
    return future.result
