"""What is wrong in a document, and yet not refused, since an earlier release took it unread and users have it stored.

The value has no effect, or the object is skipped. The cause is kept, for the commands to tell.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from subsched.model.errors import InvalidInput
from subsched.model.names import printable
from subsched.model.objects import Event, Manifest, Node, OtherWorkload, Quota, Workload

MAX_MISTAKES_KEPT = 10  # of one object


class WithSkips(list[Event]):
    """The events of a document in which some objects could not be read."""

    def __init__(self, events: Iterable[Event], causes: Iterable[str]) -> None:
        super().__init__(events)
        self.causes = list(causes)


def skips_in(events: list[Event]) -> list[str]:
    return events.causes if isinstance(events, WithSkips) else []


@contextmanager
def noting(mistakes: list[str]) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        if len(mistakes) < MAX_MISTAKES_KEPT:
            mistakes.append(str(error))


def mistakes_in(event: Event) -> list[str]:
    """Each names the object, the field and the cause."""
    found, field = (event.object.workload, "template.") if type(event.object) is Manifest else (event.object, "")
    if not isinstance(found, (Node, Quota, Workload, OtherWorkload)):
        return []
    return [f"{printable(event.key.replace('/', ' ', 1))}: {field}{mistake}" for mistake in found.mistakes]
