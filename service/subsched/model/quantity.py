"""Kubernetes quantities as exact integers in base units: millicores for cpu, else bytes or pieces."""

import re
from decimal import Decimal

from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_AMOUNT, MAX_QUANTITY_CHARACTERS
from subsched.model.names import quoted
from subsched.model.objects import CPU, MEMORY, STORAGE

_QUANTITY = re.compile(
    r"(?P<sign>[+-]?)(?=\.?[0-9])(?P<whole>[0-9]*)(?:\.(?P<fraction>[0-9]*))?"
    r"(?:[eE](?P<exponent>[+-]?[0-9]+)|(?P<binary>[KMGTPE]i)|(?P<decimal>[numkMGTPE]))?"
)
_POWERS_OF_TEN = {"E": 18, "P": 15, "T": 12, "G": 9, "M": 6, "k": 3, "m": -3, "u": -6, "n": -9}
_POWERS_OF_TWO = {"Ei": 60, "Pi": 50, "Ti": 40, "Gi": 30, "Mi": 20, "Ki": 10}
_BYTE_UNITS = [(suffix, 2**power) for suffix, power in _POWERS_OF_TWO.items()] + [
    (suffix, 10**power) for suffix, power in _POWERS_OF_TEN.items() if power > 0
]
# Past this power of ten, any digits that fit in a quantity are too large or round like any other tiny number.
_FARTHEST_POWER = 2 * MAX_QUANTITY_CHARACTERS
_READABLE_DIGITS = 3


def resource_name(name: str) -> str:
    """The one name under which a resource is counted."""
    return STORAGE if name == "ephemeral-storage" else name


def parse_quantity(resource: str, value: str | int | float | Decimal, *, round_up: bool = True) -> int:
    """A fraction of a base unit rounds up for a request, and down for capacity, so that room is never overstated."""
    text = str(value).strip()
    if len(text) > MAX_QUANTITY_CHARACTERS:
        raise InvalidInput(f"{quoted(text)} is over the limit of {MAX_QUANTITY_CHARACTERS} characters for a quantity")
    parts = _QUANTITY.fullmatch(text)
    if parts is None:
        raise InvalidInput(f"{quoted(text)} is not a quantity such as 500m, 2, 128Mi or 1e3")
    fraction = parts["fraction"] or ""
    amount = int(parts["whole"] + fraction) << _POWERS_OF_TWO.get(parts["binary"], 0)
    if amount and parts["sign"] == "-":
        raise InvalidInput(f"{quoted(text)} is negative")
    power = int(parts["exponent"] or _POWERS_OF_TEN.get(parts["decimal"], 0)) - len(fraction) + 3 * (resource == CPU)
    scale: int = 10 ** min(abs(power), _FARTHEST_POWER)
    if power >= 0:
        amount *= scale
    else:
        amount = (amount + (scale - 1) * round_up) // scale
    if amount > MAX_AMOUNT:
        raise InvalidInput(f"{quoted(text)} is over the limit: a quantity must be below 2^63 in base units")
    return amount


def format_quantity(resource: str, amount: int) -> str:
    """The shortest exact spelling, which `parse_quantity` reads back to the same amount."""
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and _counts_bytes(resource):
        spellings = (f"{amount // size}{suffix}" for suffix, size in _BYTE_UNITS if amount % size == 0)
        return min(spellings, key=len, default=str(amount))
    return str(amount)


def readable_quantity(resource: str, amount: int, *, round_up: bool = False) -> str:
    """For a person: cpu in cores, such as 338.5, and bytes in a large unit, such as 1.5Gi. It is still a quantity."""
    if amount < 0:
        return f"-{readable_quantity(resource, -amount, round_up=not round_up)}"
    if resource == CPU:
        return str(Decimal(amount) / 1000)
    exact = format_quantity(resource, amount)
    if not _counts_bytes(resource) or sum(map(str.isdigit, exact)) <= _READABLE_DIGITS:
        return exact
    suffix, size = next((unit for unit in _BYTE_UNITS if amount >= unit[1]), ("", 1))
    return f"{Decimal((100 * amount + (size - 1) * round_up) // size) / 100}{suffix}"


def _counts_bytes(resource: str) -> bool:
    return resource in (MEMORY, STORAGE) or resource.startswith("hugepages-")
