"""Two plugins: one steers batch work to the cheaper region, and one keeps all work below a price."""

import numpy as np
from numpy.typing import NDArray

from subsched.placement.plugins import Candidates, Request, Verdict


class CheaperRegion:
    """Subscriptions with the label `tier: batch` fill the cheapest region first. Others are spread as usual."""

    def __init__(self, prices: dict[str, float]) -> None:
        if len(prices) > 100:
            raise ValueError("prices may list at most 100 regions")
        ascending = sorted({float(price) for price in prices.values()})
        self._preferences = {region: 100 - ascending.index(float(price)) for region, price in prices.items()}

    def prefer_clusters(self, request: Request, candidates: Candidates) -> list[int]:
        """Only the order counts. A region without a price comes last."""
        if request.labels.get("tier") != "batch":
            return [0] * len(candidates)
        return [self._preferences.get(region, 0) for region in candidates.label("region")]


class Price:
    """Refuses clusters whose `price` label is above a limit, and scores the cheaper ones higher."""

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
