"""An index from labels to rows, which turns a selector into a mask without visiting each row."""

import hashlib
from collections.abc import Iterable

import numpy as np

from subsched.fleet.compiled import Ints, Mask
from subsched.model.objects import Labels, Selector


def stable_hash(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little", signed=True)


class LabelIndex:
    def __init__(self) -> None:
        self._rows: dict[str, dict[str, set[int]]] = {}  # by key, then value
        self._arrays: dict[str, dict[str, Ints]] = {}  # the same for NumPy, made on first use

    def relabel(self, row: int, old: Labels, new: Labels) -> None:
        for key, value in old.items() - new.items():
            self._arrays.pop(key, None)
            by_value = self._rows[key]
            by_value[value].remove(row)
            if not by_value[value]:
                del by_value[value]
            if not by_value:
                del self._rows[key]
        for key, value in new.items() - old.items():
            self._arrays.pop(key, None)
            self._rows.setdefault(key, {}).setdefault(value, set()).add(row)

    def select(self, selector: Selector, among: Mask) -> Mask:
        matches = among.copy()
        for requirement in selector:
            found = np.zeros_like(among)
            by_value = self._by_value(requirement.key)
            values: Iterable[str] = requirement.values or by_value
            if requirement.compares:
                values = [value for value in by_value if requirement.admits({requirement.key: value})]
            for value in values:
                if value in by_value:
                    found[by_value[value]] = True
            matches &= ~found if requirement.operator in ("NotIn", "DoesNotExist") else found
        return matches

    def codes(self, key: str, size: int) -> tuple[Ints, list[str]]:
        """The label's values in order, and each row's place among them, or -1 where it has none."""
        by_value = self._by_value(key)
        codes = np.full(size, -1, np.int64)
        for code, rows in enumerate(by_value.values()):
            codes[rows] = code
        return codes, list(by_value)

    def _by_value(self, key: str) -> dict[str, Ints]:
        if key not in self._arrays and key in self._rows:
            self._arrays[key] = {value: np.fromiter(rows, np.int64) for value, rows in sorted(self._rows[key].items())}
        return self._arrays.get(key, {})
