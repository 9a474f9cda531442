"""What a benchmark reports."""

import operator
from dataclasses import dataclass
from typing import Literal

Bound = Literal["at least", "at most", "under"]
HOLDS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}

# Where a cost must not grow with a size, this much is allowed for caches and noise at ten times the size.
FLAT = 1.5
OF_OTHER = "x the other build"


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    bound: Bound
    target: float | None  # None where the target needs another build, and there is none
    detail: str  # the baseline, and the measurements that the value comes from

    @property
    def met(self) -> bool | None:
        return None if self.target is None else bool(HOLDS[self.bound](self.value, self.target))

    @property
    def measured(self) -> str:
        return _amount(self.value, self.unit)

    @property
    def wanted(self) -> str:
        return "" if self.target is None else f"{self.bound} {_amount(self.target, self.unit)}"


def _amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"
