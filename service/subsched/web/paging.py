"""Going through many things without holding up the scheduler, which shares the event loop."""

import struct
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from itertools import islice
from typing import TypeVar

import anyio.lowlevel
import msgspec
import numpy as np

from subsched.model.api import Page

Item = TypeVar("Item")

KEYS_PER_TURN = 500
OBJECTS_PER_TURN = 10
MAX_PAGE_BYTES = 4 << 20


def copied(items: Collection[Item]) -> Iterable[Item]:
    """For a large copy that is held for long. The garbage collector would walk a list, and stop the loop for that."""
    return np.fromiter(items, object, len(items))


async def in_turns(items: Iterable[Item], per_turn: int) -> AsyncIterator[list[Item]]:
    """Other tasks may run between the chunks, so `items` must be a copy of whatever they change."""
    rest = iter(items)
    while chunk := list(islice(rest, per_turn)):
        yield chunk
        await anyio.lowlevel.checkpoint()


async def first_keys(
    items: Iterable[Item], matching: Callable[[list[Item]], list[str]], after: str, limit: int
) -> Page[str]:
    """The lowest keys past `after` of the items that match. An index for this would cost every decision some time."""
    lowest: list[str] = []
    highest: str | None = None  # that can still be on the page, or be the first after it
    total = 0
    async for chunk in in_turns(items, KEYS_PER_TURN):
        found = matching(chunk)
        total += len(found)
        lowest += [key for key in found if after < key and (highest is None or key < highest)]
        if len(lowest) > limit + min(limit, KEYS_PER_TURN):
            lowest = sorted(lowest)[: limit + 1]
            highest = lowest[limit]
    lowest.sort()
    return Page(lowest[:limit], total, lowest[limit - 1] if len(lowest) > limit else None)


def ranked(name: str, figure: float, *, descending: bool) -> str:
    """A key that sorts by a figure that is not negative, and then by name. Such a float sorts as its bits do."""
    bits = int.from_bytes(struct.pack(">d", figure))
    return f"{bits ^ (1 << 64) - 1 if descending else bits:016x}:{name}"


def unranked(key: str) -> str:
    return key.partition(":")[2]


async def reported(
    keys: Page[str], report: Callable[[str], object | None], per_turn: int = OBJECTS_PER_TURN
) -> Page[msgspec.Raw]:
    """A report for each key that still exists, encoded as it is made. The page ends early where they are large."""
    items: list[msgspec.Raw] = []
    page_bytes = 0
    async for chunk in in_turns(keys.items, per_turn):
        for key in chunk:
            if (item := report(key)) is not None:
                items.append(msgspec.Raw(msgspec.json.encode(item)))
                page_bytes += len(items[-1])
            if page_bytes > MAX_PAGE_BYTES and key != keys.items[-1]:
                return Page(items, keys.total, key)
    return Page(items, keys.total, keys.next)
