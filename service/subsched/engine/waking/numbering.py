"""Small numbers for values that many waiting subscriptions share, with a line of a table for each."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Value = TypeVar("Value", bound=Hashable)


class Numbering(Generic[Value]):
    def __init__(self, line_of: Callable[[Value], ArrayLike], dtype: DTypeLike) -> None:
        self.numbers: dict[Value, int] = {}
        self.stale: set[Value] = set()  # their lines are worked out when the table is next read
        self._line_of = line_of
        self._table: NDArray[Any] = np.zeros((0, 0), dtype)
        self._users: list[int] = []  # by number
        self._spare: list[int] = []

    def add(self, value: Value) -> int:
        number = self.numbers.get(value)
        if number is None:
            number = self.numbers[value] = self._spare.pop() if self._spare else len(self._users)
            self._users[number : number + 1] = [0]
            self.stale.add(value)
        self._users[number] += 1
        return number

    def remove(self, value: Value) -> None:
        number = self.numbers[value]
        self._users[number] -= 1
        if not self._users[number]:
            self._spare.append(self.numbers.pop(value))
            self.stale.discard(value)

    def table(self, width: int) -> NDArray[Any]:
        """A line may be shorter than the table is wide."""
        lines, columns = self._table.shape
        if lines <= len(self._users) or columns < width:
            self._table = np.pad(self._table, ((0, max(0, 2 * len(self._users) + 1 - lines)), (0, width - columns)))
        while self.stale:
            value = self.stale.pop()
            line = np.asarray(self._line_of(value))
            self._table[self.numbers[value], : len(line)] = line
            self._table[self.numbers[value], len(line) :] = 0
        return self._table
