"""Names that are safe inside a key, and users' text that is safe inside a message."""

from collections.abc import Sequence

from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_NAME_CHARACTERS

DEFAULT_NAMESPACE = "default"
_SHOWN_CHARACTERS = 100


def printable(text: str) -> str:
    """Short, on one line, and free of terminal escapes."""
    short = text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
    return short if short.isprintable() else repr(short)[1:-1]


def quoted(text: str) -> str:
    return f"'{printable(text)}'"


def first_few(names: Sequence[str], most: int = 3) -> str:
    return ", ".join([*names[:most], "..."] if len(names) > most else names)


def checked_name(name: str | None, field: str, *, slashes: int = 0) -> str:
    """Keys join names with "/", so a name that held one could pass for another object."""
    if not name:
        raise InvalidInput(f"{field}: is required")
    if len(name) > MAX_NAME_CHARACTERS:
        raise InvalidInput(f"{field}: is over the limit of {MAX_NAME_CHARACTERS} characters")
    if name.count("/") > slashes:
        raise InvalidInput(f"{field}: {quoted(name)} may hold {'only one' if slashes else 'no'} '/'")
    if not name.isprintable():
        raise InvalidInput(f"{field}: {quoted(name)} holds a control or invisible character")
    return name


def qualified_name(reference: str | None, field: str) -> str:
    """`namespace/name`, from either that or a name in the default namespace."""
    namespace, slash, name = (reference or "").rpartition("/")
    return f"{checked_name(namespace, field) if slash else DEFAULT_NAMESPACE}/{checked_name(name, field)}"
