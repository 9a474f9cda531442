"""Sends the scheduler what it lacks of the mirror. It deletes only what a bridge has sent."""

from collections.abc import Iterable, Iterator

import anyio
from anyio.lowlevel import checkpoint

from subsched.hub.mirror import Mirror
from subsched.hub.objects import Stamped, stamp_in
from subsched.hub.resources import INVENTORIES, MANIFESTS
from subsched.hub.status import held_by, is_about
from subsched.hub.subscriptions import Subscription
from subsched.model.decision import Decision
from subsched.model.decode import delete_event
from subsched.runtime.attachment import Attachment
from subsched.runtime.conditions import Conditions
from subsched.runtime.ports import Message

KEYS_PER_SEND = 200
MAX_ROUNDS = 10
MANIFEST_WAIT_SECONDS = (
    2.0  # each kind has its own watch, and a copy that is bound before its size is known may not fit
)


class Feeder:
    def __init__(self, mirror: Mirror, scheduler: Attachment) -> None:
        self._mirror, self._scheduler = mirror, scheduler
        self._sent: dict[str, str] = {}  # the origin of what the scheduler holds under each key
        self._changed: dict[str, None] = {}
        self._awaiting_manifests: dict[str, float] = {}  # until when
        self._is_sending = False
        self._conditions = Conditions()

    def changed(self, key: str) -> None:
        self._changed[key] = None
        self._conditions.notify()

    def decided(self, decision: Decision) -> None:
        """Another producer's delete must not free the room of what still runs."""
        subscription = self._mirror.subscriptions.get(decision.key)
        if decision.phase == "Deleted" and subscription and is_about(decision, subscription):
            self._sent[decision.key] = ""
            self.changed(decision.key)

    async def take_over(self, *, trusts_decisions: bool) -> None:
        """Bring the scheduler level with the hub, so that at no point is room free that something runs in.

        What runs is first sent as load, and only then to be adopted. Unless it `trusts_decisions`, another scheduler
        may have written since they were made, and a status that differs is adopted anew.
        """
        mirror, scheduler = self._mirror, self._scheduler
        held = scheduler.objects()
        for number, (key, source) in enumerate(held.items()):
            if origin := stamp_in(source):
                self._sent[key] = origin
            if not number % KEYS_PER_SEND:
                await checkpoint()
        self._changed.clear()
        feeds = [key for key in mirror.events if key.startswith((MANIFESTS.kind, INVENTORIES.kind))]
        await self._send(map(self._update, feeds))
        await self._send(map(self._as_load, self._unadopted(trusts_decisions)))
        await scheduler.settle()
        await self._send(map(self._update, [*mirror.events, *(self._sent.keys() - mirror.subscriptions.keys())]))
        await self._send([_deletion(key)] for key in mirror.missing_clusters() - held.keys())
        await scheduler.settle()
        for _ in range(0 if trusts_decisions else MAX_ROUNDS):  # what waited may have taken room that was never free
            if not (differing := [one for one in mirror.subscriptions.values() if self._differs(one)]):
                break
            await self._send(map(self._as_load, differing))
            await scheduler.settle()
        in_order = sorted(mirror.subscriptions.values(), key=lambda one: -one.spec.priority)
        for is_running in True, False:
            keys = [one.identity.key for one in in_order if bool(one.status.binding_clusters) == is_running]
            await self._send(map(self._update, keys))
            await scheduler.settle()

    async def run(self) -> None:
        while True:
            soonest = min(self._awaiting_manifests.values(), default=float("inf"))
            await self._conditions.until(lambda: self._changed, soonest - anyio.current_time())
            keys, self._changed, self._is_sending = self._changed | dict.fromkeys(self._awaiting_manifests), {}, True
            await self._send(self._update(key) for key in keys if not self._awaits_manifest(key))
            self._is_sending = False
            self._conditions.notify()

    async def flush(self) -> None:
        """Wait until the scheduler has been sent what the mirror holds."""
        await self._conditions.until(lambda: not self._changed and not self._is_sending)

    def _unadopted(self, trusts_decisions: bool) -> Iterator[Subscription]:
        for key, one in list(self._mirror.subscriptions.items()):
            if not is_about(self._scheduler.decisions.get(key), one):
                if one.status.binding_clusters or one.spec.written is None:
                    yield one
            elif not trusts_decisions and self._differs(one):
                yield one

    def _differs(self, subscription: Subscription) -> bool:
        decision = self._scheduler.decisions.get(subscription.identity.key)
        if decision is None or not is_about(decision, subscription):
            return False
        return held_by(decision, subscription) != held_by(subscription.status, subscription)

    def _as_load(self, subscription: Subscription) -> list[Message]:
        return self._put(subscription.identity.key, subscription.as_load())

    def _update(self, key: str) -> list[Message]:
        mirror = self._mirror
        subscription, decision = mirror.subscriptions.get(key), self._scheduler.decisions.get(key)
        if subscription is None:
            keeps_last_good = key in mirror.refused and key in self._sent
            return [] if keeps_last_good else self._put(key, mirror.event_of(key))
        if subscription.spec.written is None:
            return self._as_load(subscription)
        # A hub that was restored from a backup goes back to generations that the scheduler would take to be stale.
        is_behind = decision is not None and (decision.observed_generation or 0) > subscription.generation
        return [*(self._as_load(subscription) if is_behind else ()), *self._put(key, subscription.to_schedule())]

    def _put(self, key: str, event: Stamped | None) -> list[Message]:
        if event is None:
            return [] if self._sent.pop(key, None) is None else [_deletion(key)]
        if self._sent.get(key) == event.origin:
            return []
        self._sent[key] = event.origin
        return [Message(key.encode(), event.source)]

    def _awaits_manifest(self, key: str) -> bool:
        subscription, now = self._mirror.subscriptions.get(key), anyio.current_time()
        until = self._awaiting_manifests.pop(key, now + MANIFEST_WAIT_SECONDS)
        if subscription is None or subscription.spec.divides or subscription.status.binding_clusters or until <= now:
            return False
        if all(workload in self._mirror.workloads for workload in subscription.spec.workloads):
            return False
        self._awaiting_manifests[key] = until
        return True

    async def _send(self, updates: Iterable[list[Message]]) -> None:
        messages: list[Message] = []
        for number, update in enumerate(updates, 1):
            messages += update
            if not number % KEYS_PER_SEND:
                await self._scheduler.send(messages)
                await checkpoint()
                messages = []
        await self._scheduler.send(messages)


def _deletion(key: str) -> Message:
    kind, _, name = key.partition("/")
    return Message(key.encode(), delete_event(kind, name).source)
