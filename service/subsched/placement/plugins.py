"""The interface for plugins from other packages.

A package names a factory under the entry point group `subsched.plugins`. The factory is called with the plugin's
settings as keyword arguments, and returns an object with any of `filter`, `score` and `prefer_clusters`. Each sees all
eligible clusters in one call. Its answer must depend on its arguments alone, or the same events will not give the same
decisions.
"""

from typing import Protocol, runtime_checkable

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from subsched.fleet.accounts import CAPACITY, FREE, UNLIMITED
from subsched.fleet.compiled import Floats, Ints
from subsched.fleet.fleet import Fleet
from subsched.model.quantity import resource_name

__all__ = [
    "ENTRY_POINT_GROUP",
    "Candidates",
    "FeedRequest",
    "FilterPlugin",
    "PreferencePlugin",
    "Request",
    "ScorePlugin",
    "Verdict",
]

ENTRY_POINT_GROUP = "subsched.plugins"


class FeedRequest(Struct, frozen=True):
    feed: str
    replicas: int
    requests: dict[str, int]  # of one replica: millicores for cpu, else bytes or pieces


class Request(Struct, frozen=True):
    kind: str
    namespace: str
    name: str
    priority: int
    strategy: str
    feeds: tuple[FeedRequest, ...]
    labels: dict[str, str] = {}  # the subscription's `metadata.labels`


class Candidates:
    """The eligible clusters, in name order. Each method gives a fresh array with one item for each."""

    def __init__(self, fleet: Fleet, books: Ints, rows: Ints) -> None:
        self._fleet, self._table, self._rows = fleet, books, rows

    def __len__(self) -> int:
        return len(self._rows)

    def names(self) -> NDArray[np.str_]:
        return np.array(self._fleet.clusters.names, np.str_)[self._rows]

    def label(self, key: str, default: str = "") -> NDArray[np.str_]:
        codes, values = self._fleet.clusters.labels.codes(key, len(self._fleet.clusters.present))
        return np.array([*values, default], np.str_)[codes[self._rows]]

    def allocatable(self, resource: str) -> Floats:
        """In base units; infinite where the resource does not bind."""
        return self._amounts(CAPACITY, resource)

    def free(self, resource: str) -> Floats:
        """In base units; infinite where the resource does not bind."""
        return self._amounts(FREE, resource)

    def _amounts(self, plane: int, resource: str) -> Floats:
        number = self._fleet.requests.resource_ids.get(resource_name(resource))
        table = self._table[plane][:, self._rows]
        if number is None:
            return np.where((table == UNLIMITED).all(axis=0), np.inf, 0.0)
        return np.where(table[number] == UNLIMITED, np.inf, table[number].clip(0))


class Verdict(Struct, frozen=True):
    accepted: ArrayLike  # a boolean for each candidate
    reason: str  # why the others are refused, such as "too expensive"


@runtime_checkable
class FilterPlugin(Protocol):
    def filter(self, request: Request, candidates: Candidates) -> Verdict: ...


@runtime_checkable
class ScorePlugin(Protocol):
    def score(self, request: Request, candidates: Candidates) -> ArrayLike:
        """An integer from 0 to 100 for each candidate."""


@runtime_checkable
class PreferencePlugin(Protocol):
    def prefer_clusters(self, request: Request, candidates: Candidates) -> ArrayLike:
        """An integer from 0 to 100 for each candidate. Spread and Binpack fill the highest before they use the next."""
