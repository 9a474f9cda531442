"""Readers for the values that several kinds have: text, flags, labels, selectors, tolerations and resource lists."""

from collections.abc import Iterable, Sequence
from typing import Any

from subsched.model import wire
from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_RESOURCE_NAMES
from subsched.model.names import checked_name, printable, quoted
from subsched.model.objects import (
    CPU,
    MEMORY,
    STORAGE,
    Amounts,
    Labels,
    Requirement,
    Selector,
    Taint,
    Toleration,
    as_integer,
)
from subsched.model.quantity import parse_quantity, resource_name
from subsched.model.typed_json import decode_as

UNSCHEDULABLE_TAINT = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
NODE_NAME_FIELD = "metadata.name"  # the one key that `matchFields` may have

_MILLI_CPU = "milliCPU"
_BUILT_IN_BY_LOWER_CASE = {name.lower(): name for name in (CPU, MEMORY, STORAGE, _MILLI_CPU)}
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def read_text(value: Any, field: str) -> str:
    """An unquoted `true` or `1.10` is the text that was typed."""
    if isinstance(value, str):
        return value
    if isinstance(value, int):
        return str(value).lower()
    if value is None:
        return ""
    raise InvalidInput(
        f"{field}: expected a single value, got {'an array' if isinstance(value, list) else 'an object'}"
    )


def read_texts(values: Iterable[Any] | None, field: str) -> tuple[str, ...]:
    return tuple(sorted({read_text(value, field) for value in values or () if value is not None}))


def read_flag(value: wire.Flag, field: str) -> bool:
    if not isinstance(value, str):
        return bool(value)
    if value.lower() not in _FLAGS:
        raise InvalidInput(f"{field}: {quoted(value)} is not true or false")
    return _FLAGS[value.lower()]


def read_labels(labels: wire.Labels, field: str) -> Labels:
    return {
        key: value if isinstance(value, str) else read_text(value, f"{field}.{printable(key)}")
        for key, value in (labels or {}).items()
        if value is not None
    }


def read_labels_leniently(written: bytes) -> Labels:
    """From JSON that was accepted unread. Whatever is no label is passed over."""
    try:
        labels = decode_as(Any, written)
    except (InvalidInput, UnicodeDecodeError, RecursionError):
        return {}
    items = labels.items() if isinstance(labels, dict) else ()
    return {key: read_text(value, "") for key, value in items if isinstance(value, str | int)}


def read_match_labels(labels: wire.Labels, field: str) -> Selector:
    return tuple([Requirement(key, "In", (value,)) for key, value in sorted(read_labels(labels, field).items())])


def read_selector(selector: wire.LabelSelector | wire.Preference, field: str) -> Selector:
    requirements = list(read_match_labels(selector.match_labels, f"{field}.matchLabels"))
    expressions: Sequence[wire.Expression | wire.Comparison] = selector.match_expressions or ()
    for index, expression in enumerate(expressions):
        where = f"{field}.matchExpressions[{index}]"
        values = read_texts(expression.values, f"{where}.values")
        if not expression.key:
            raise InvalidInput(f"{where}.key: is required")
        if expression.operator in ("Gt", "Lt"):
            if len(values) != 1 or as_integer(values[0]) is None:
                raise InvalidInput(f"{where}.values: the operator {expression.operator} needs one whole number")
        elif bool(values) != (expression.operator in ("In", "NotIn")):
            rule = "takes no values" if values else "needs at least one value"
            raise InvalidInput(f"{where}.values: the operator {expression.operator} {rule}")
        requirements.append(Requirement(expression.key, expression.operator, values))
    return tuple(requirements)


def read_taints(taints: list[wire.Taint] | None, field: str) -> tuple[Taint, ...]:
    return tuple([read_taint(one, f"{field}[{index}]") for index, one in enumerate(taints or ())])


def read_taint(taint: wire.Taint, field: str) -> Taint:
    return Taint(taint.key, taint.effect, read_text(taint.value, f"{field}.value"))


def read_tolerations(tolerations: wire.Tolerations, field: str) -> tuple[Toleration, ...]:
    return tuple([_read_toleration(one, f"{field}[{index}]") for index, one in enumerate(tolerations or ())])


def _read_toleration(toleration: wire.Toleration, field: str) -> Toleration:
    value = read_text(toleration.value, f"{field}.value")
    any_value = toleration.operator == "Exists"
    if any_value and value:
        raise InvalidInput(f"{field}.value: the operator Exists takes no value")
    if not any_value and not toleration.key:
        raise InvalidInput(f"{field}.key: is required, unless the operator is Exists")
    seconds = toleration.toleration_seconds
    return Toleration(
        key=toleration.key or "",
        value=None if any_value else value,
        effect=toleration.effect or None,
        seconds=None if seconds is None else max(seconds, 0),  # Kubernetes reads a negative time as "at once"
    )


def read_quantity(resource: str, value: Any, field: str, *, round_up: bool = True) -> int:
    text = read_text(value, field)
    try:
        return parse_quantity(resource, text, round_up=round_up)
    except InvalidInput as error:
        raise InvalidInput(f"{field}: {error}") from None


def read_resources(resources: wire.Resources, field: str, *, round_up: bool = True) -> dict[str, int]:
    """Amounts by resource name, from a Kubernetes resource list or from the flat form with `milliCPU`."""
    amounts: dict[str, int] = {}
    for written, value in (resources or {}).items():
        if value is None:
            continue
        where = f"{field}.{printable(written)}"
        checked_name(written, where, slashes=1)
        # As an extended resource, `CPU` or `milliCpu` would silently be something that nobody has or asks for.
        if (spelling := _BUILT_IN_BY_LOWER_CASE.get(written.lower(), written)) != written:
            raise InvalidInput(f"{where}: must be spelled {spelling}")
        name = CPU if written == _MILLI_CPU else resource_name(written)
        amount = read_quantity(resource_name(written), value, where, round_up=round_up)
        if amounts.setdefault(name, amount) != amount:
            raise InvalidInput(f"{where}: {name} is given twice, with different amounts")
    return amounts


def sorted_amounts(amounts: dict[str, int], field: str) -> Amounts:
    if len(amounts) > MAX_RESOURCE_NAMES:
        raise InvalidInput(f"{field}: is over the limit of {MAX_RESOURCE_NAMES} resource names")
    return tuple(sorted(amounts.items()))


def read_amounts(resources: wire.Resources, field: str, *, round_up: bool = True) -> Amounts:
    return sorted_amounts(read_resources(resources, field, round_up=round_up), field)
