"""How a command reads files: kubectl's `-R`, `-n` and `--validate`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from subsched.model.errors import InvalidInput
from subsched.model.mistakes import mistakes_in, skips_in
from subsched.model.names import checked_name, printable
from subsched.model.objects import Event, Subscription

MAX_WARNINGS = 100
MAX_WARNINGS_ALIKE = 5
MAX_KEYS_REFUSED = 10


class Validation(StrEnum):
    """What becomes of an unknown key, and of any other mistake that the service passes over."""

    STRICT = "strict"
    WARN = "warn"
    IGNORE = "ignore"


class Warnings:
    """Tells each at once, up to a bound: one mistake in a template must not bury the others."""

    def __init__(self, tell: Callable[[str], object]) -> None:
        self.tell = tell
        self._told = Counter[str]()
        self._untold = 0

    def add(self, text: str, sort: str) -> None:
        if self._told[sort] < MAX_WARNINGS_ALIKE and self._told.total() < MAX_WARNINGS:
            self._told[sort] += 1
            self.tell(f"warning: {text}")
        else:
            self._untold += 1

    def finish(self) -> None:
        if self._untold:
            self.tell(f"warning: {self._untold:,} more like these")
        self._untold = 0


@dataclass(frozen=True)
class Reading:
    """As it stands, it takes every object as the service would."""

    recursive: bool = False
    namespace: str | None = None
    only_namespace: bool = True  # an object that states another one is refused
    validation: Validation = Validation.IGNORE
    warnings: Warnings = field(default_factory=lambda: Warnings(lambda _: None))

    def __post_init__(self) -> None:
        if self.namespace is not None:
            checked_name(self.namespace, "--namespace")

    def reviewer(self, where: Callable[[], str]) -> Callable[[list[Event]], list[Event]] | None:
        """What gives the events of one document as they are to be used, or raises InvalidInput."""
        namespace, checks_keys = self.namespace, self.validation is not Validation.IGNORE
        if namespace is None and not checks_keys:
            return None
        # Only now: every command imports this module, and few need these.
        from subsched.model.namespacing import in_namespace
        from subsched.model.unknown_keys import unknown_keys

        def review(events: list[Event]) -> list[Event]:
            if checks_keys and (skips := skips_in(events)):
                self._object_to(skips, "the object is skipped", where)
            if namespace is not None:
                events = [in_namespace(event, namespace, only=self.only_namespace) for event in events]
            if not checks_keys:
                return events
            for event in events:
                if type(event.object) is not Subscription and (mistakes := mistakes_in(event)):
                    self._object_to(mistakes, "it has no effect", where)
            for event, keys in unknown_keys(events):
                what = printable(event.key.replace("/", " ", 1))
                if self.validation is Validation.STRICT:
                    raise InvalidInput(f"{what}: {'; and '.join(map(str, keys[:MAX_KEYS_REFUSED]))}")
                for key in keys:
                    self.warnings.add(f"{where()}: {what}: {key}", key.path.rpartition(".")[2])
            return events

        return review

    def _object_to(self, mistakes: list[str], result: str, where: Callable[[], str]) -> None:
        if self.validation is Validation.STRICT:
            raise InvalidInput("; and ".join(mistakes[:MAX_KEYS_REFUSED]))
        for mistake in mistakes:
            self.warnings.add(f"{where()}: {mistake}; {result}", mistake.partition(": ")[2])
