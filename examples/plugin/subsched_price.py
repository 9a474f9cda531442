"""Refuses clusters whose `price` label is above a limit, and scores the cheaper ones higher."""

import numpy as np
from numpy.typing import NDArray

from subsched.placement.plugins import Candidates, Request, Verdict


class Price:
    def __init__(self, limit: float, label: str = "price") -> None:
        if not limit > 0:
            raise ValueError("limit must be above 0")
        self._limit, self._label = limit, label

    def filter(self, request: Request, candidates: Candidates) -> Verdict:
        return Verdict(self._prices(candidates) <= self._limit, f"no price up to {self._limit}")

    def score(self, request: Request, candidates: Candidates) -> NDArray[np.int64]:
        """100 for a free cluster, down to 0 at the limit. Only those that passed the filter are scored."""
        return np.rint(100 * (1 - self._prices(candidates) / self._limit)).astype(np.int64)

    def _prices(self, candidates: Candidates) -> NDArray[np.float64]:
        """A missing or mistyped price refuses that cluster. Raising would stop every subscription that matches it."""
        labels = candidates.label(self._label)
        is_number = np.strings.isdecimal(np.strings.replace(labels, ".", "", 1))
        return np.where(is_number, labels, "inf").astype(np.float64)
