"""Kubernetes Events, which `kubectl describe` shows. Each is sent once, at a limited rate, and may be dropped."""

from collections import OrderedDict
from collections.abc import Callable
from datetime import UTC, datetime
from hashlib import blake2b
from http import HTTPStatus
from typing import Literal, NamedTuple

import anyio
import structlog

from subsched.hub.api import Api, retry_seconds, status_of
from subsched.hub.objects import Identity
from subsched.hub.resources import EVENTS
from subsched.runtime.bridging import BridgeError
from subsched.runtime.conditions import Conditions

EventReason = Literal["Scheduled", "Moved", "FailedScheduling", "Preempted", "Invalid"]

MAX_WAITING = 10_000
MAX_REMEMBERED = 100_000
MAX_TRIES = 5
MAX_MESSAGE_CHARACTERS = 1000
PAUSE_SECONDS, BUSY_PAUSE_SECONDS = 0.02, 0.2  # between two; patches come first
FAILURE_DELAY_SECONDS = 2.0  # a new subscription often waits a moment for its inventory


class _Note(NamedTuple):
    about: Identity
    reason: EventReason
    message: str
    name: str
    time: datetime
    due: float


class Recorder:
    def __init__(self, api: Api, is_busy: Callable[[], bool]) -> None:
        self._api, self._is_busy = api, is_busy
        self._waiting: OrderedDict[tuple[str, str], _Note] = OrderedDict()  # by key and reason
        self._sent: OrderedDict[str, None] = OrderedDict()
        self._conditions = Conditions()
        self._has_warned = False

    def note(self, about: Identity, reason: EventReason, message: str, occasion: object) -> bool:
        """Says whether it is new. It is named after its `occasion`, so that not even another instance repeats it."""
        digest = blake2b(repr((about.uid, reason, occasion)).encode(), digest_size=8).hexdigest()
        name = f"{about.name[:200].rstrip('.-')}.{digest}"
        waiting = self._waiting.get((about.key, reason))
        if name in self._sent or (waiting and waiting.name == name):
            return False
        due = anyio.current_time() + FAILURE_DELAY_SECONDS * (reason == "FailedScheduling")
        self._waiting[about.key, reason] = _Note(about, reason, message, name, datetime.now(UTC), due)
        if len(self._waiting) > MAX_WAITING:
            self._waiting.popitem(last=False)
        self._conditions.notify()
        return True

    def withdraw_failure(self, key: str) -> None:
        self._waiting.pop((key, "FailedScheduling"), None)

    async def run(self) -> None:
        while True:
            await self._conditions.until(lambda: self._waiting)
            now = anyio.current_time()
            if due := next((place for place, note in self._waiting.items() if note.due <= now), None):
                await self._send(self._waiting.pop(due))
            await anyio.sleep(BUSY_PAUSE_SECONDS if self._is_busy() or not due else PAUSE_SECONDS)

    async def _send(self, note: _Note) -> None:
        self._sent[note.name] = None
        if len(self._sent) > MAX_REMEMBERED:
            self._sent.popitem(last=False)
        for failures in range(1, MAX_TRIES + 1):
            try:
                await self._api.call("create an Event", "POST", EVENTS.path(note.about.namespace), _as_event(note))
                return
            except BridgeError as error:
                status = status_of(error)
                if status and status < HTTPStatus.INTERNAL_SERVER_ERROR and status != HTTPStatus.TOO_MANY_REQUESTS:
                    if status != HTTPStatus.CONFLICT and not self._has_warned:
                        self._has_warned = True
                        structlog.get_logger().warning("an Event was dropped; scheduling goes on", cause=str(error))
                    return
                await anyio.sleep(retry_seconds(failures, error))


def _as_event(note: _Note) -> dict[str, object]:
    about, time = note.about, note.time.strftime("%Y-%m-%dT%H:%M:%SZ")
    named = {"namespace": about.namespace, "name": about.name, "uid": about.uid}
    return {
        "metadata": {"name": note.name},
        "involvedObject": {"apiVersion": about.resource.api_version, "kind": about.resource.kind} | named,
        "type": "Normal" if note.reason in ("Scheduled", "Moved") else "Warning",
        "reason": note.reason,
        "message": note.message[:MAX_MESSAGE_CHARACTERS],
        "source": {"component": "subsched"},
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    }
