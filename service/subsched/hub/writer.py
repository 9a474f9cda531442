"""Patches each status until it says what the newest decision does.

A key is `due` when anything that its status depends on has changed. What to write is worked out only when its turn
comes, so the newest decision wins, and a status that someone has edited is put back.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import count

import anyio
import structlog
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from subsched.explain.bindings import has_room_for
from subsched.hub import words
from subsched.hub.api import Api, retry_seconds, status_of
from subsched.hub.mirror import Mirror, rekeyed
from subsched.hub.order import Order
from subsched.hub.problems import Problems
from subsched.hub.recorder import Recorder
from subsched.hub.resources import INVENTORIES, SUBSCRIPTIONS
from subsched.hub.status import (
    Holdings,
    at_most,
    beyond,
    giving_up_only,
    held_by,
    is_about,
    merge_patch,
    sizes_in,
    wanted_status,
    why_held,
)
from subsched.hub.subscriptions import Status, Subscription
from subsched.model.decision import Cause, Decision, Reason, What
from subsched.runtime.attachment import Attachment
from subsched.runtime.bridging import BridgeError, BridgeStatus
from subsched.runtime.conditions import Conditions

PATCHES_AT_ONCE = 16
KEYS_PER_TURN = 32
TICK_SECONDS = 0.1
TICKS_PER_LOOK = 10  # at those that wait for room, and at who is eligible where
CHANGED_MEANWHILE = HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND
SLOW_DOWN = 0, HTTPStatus.UNAUTHORIZED, HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE
NO_RIGHT = "cannot patch resource"  # the API server's words; a webhook's 403 is about one object
NO_MOVES = What.CREATED, What.ADOPTED, What.UPDATED, What.ROOM_FREED, What.PREEMPTED, What.PREEMPTING


@dataclass
class _Record:
    """What the writer remembers of one object."""

    uid: str
    bound: list[str]  # by the last status that was right, so that an edit by hand binds and unbinds nothing
    cause: Cause | None = None  # of the last change that is yet to be written
    sent: Holdings = field(default_factory=dict)  # in a patch that has landed, or may
    sizes: dict[str, Counter[str]] = field(default_factory=dict)  # by feed; the hub may hold what a spec has dropped
    sized_by: Decision | None = None
    failures: int = 0
    conflicted_at: str = ""  # a version; the watch is about to bring a newer one


class Writer:
    def __init__(
        self, api: Api, mirror: Mirror, scheduler: Attachment, may_write: Callable[[], bool], problems: Problems,
        status: BridgeStatus,
    ) -> None:  # fmt: skip
        self.recorder = Recorder(api, lambda: bool(self._due or self._under_way))
        self.unwritten_since: dict[str, float] = {}  # oldest first
        self.held: set[str] = set()
        self._api, self._mirror, self._scheduler, self._may_write = api, mirror, scheduler, may_write
        self._problems, self._status = problems, status
        self._order = Order(self._has_room)
        self._records: dict[str, _Record] = {}
        self._due: OrderedDict[str, None] = OrderedDict()
        self._under_way: set[str] = set()
        self._retry_at: dict[str, float] = {}
        self._paused_until, self._failures = 0.0, 0
        self._conditions = Conditions()

    def changed(self, key: str) -> None:
        """An object on the hub has."""
        if key.startswith(SUBSCRIPTIONS.kind):
            self._touch(key)
        elif key.startswith(INVENTORIES.kind) and (key := rekeyed(key, SUBSCRIPTIONS.kind)) in self._records:
            self._make_due([key])

    def decided(self, decision: Decision) -> None:
        self._touch(decision.key)
        if decision.cause and (record := self._records.get(decision.key)):
            record.cause = decision.cause
            if decision.cause.what == What.PREEMPTED:  # said now: it may be placed again before any patch
                self.recorder.note(self._mirror.identities[decision.key], "Preempted", decision.message, decision.time)

    async def run(self) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._dispatch, tasks)
                tasks.start_soon(self._tick)
                await self.recorder.run()
        finally:
            self._problems.clear("patches")

    def _touch(self, key: str) -> None:
        subscription, decision = self._mirror.subscriptions.get(key), self._scheduler.decisions.get(key)
        record, unreleased = self._records.get(key), Holdings()
        if subscription and decision and is_about(decision, subscription):
            if record is None or record.uid != subscription.identity.uid:
                record = self._records[key] = _Record(subscription.identity.uid, subscription.status.binding_clusters)
                self._retry_at.pop(key, None)
            if record.conflicted_at not in ("", subscription.identity.version):
                record.conflicted_at, record.failures = "", 0
                self._retry_at.pop(key, None)
            if record.sized_by is not decision:
                record.sized_by, record.sizes = decision, record.sizes | sizes_in(decision)
            on_hub = at_most(held_by(subscription.status, subscription), record.sent)
            unreleased = beyond(on_hub, held_by(decision, subscription))
            self.unwritten_since.setdefault(key, anyio.current_time())
            self._make_due([key])
        else:
            self._records.pop(key, None)
            self._rest(key)
            if subscription is None:
                self.recorder.withdraw_failure(key)
        self._make_due(self._order.put(key, unreleased))

    def _make_due(self, keys: Iterable[str]) -> None:
        was_idle = not self._due
        self._due.update((key, None) for key in keys if key not in self._retry_at and key not in self._under_way)
        if was_idle and self._due:
            self._conditions.notify()

    def _rest(self, key: str) -> None:
        for by_key in self.unwritten_since, self._retry_at, self._order.waits_for:
            by_key.pop(key, None)
        self.held.discard(key)

    async def _tick(self) -> None:
        fleet, ticks = self._scheduler.engine.state.fleet, 0
        standings = fleet.standings_changed
        while True:
            await anyio.sleep(TICK_SECONDS)
            now, ticks = anyio.current_time(), ticks + 1
            for key in [key for key, time in self._retry_at.items() if time <= now]:
                del self._retry_at[key]
                self._make_due([key])
            if not ticks % TICKS_PER_LOOK:
                self._make_due(self._order.waits_for)
                if standings != fleet.standings_changed:  # that can bind or unbind a cluster with no new decision
                    standings = fleet.standings_changed
                    self._make_due(self._records)

    async def _dispatch(self, tasks: TaskGroup) -> None:
        for number in count(1):
            await self._conditions.until(lambda: self._due and len(self._under_way) < PATCHES_AT_ONCE)
            if (pause := self._paused_until - anyio.current_time()) > 0 or not self._may_write():
                await anyio.sleep(max(pause, TICK_SECONDS))
                continue
            key, _ = self._due.popitem(last=False)
            if key in self._records and (patch := self._next_patch(key)):
                subscription, decision, wanted, is_whole = patch
                record = self._records[key]
                unsure, record.sent = record.sent, at_most(record.sent, held_by(wanted, subscription))
                self._under_way.add(key)
                tasks.start_soon(self._write, subscription, decision, wanted, is_whole, record, unsure)
            if not number % KEYS_PER_TURN:
                await checkpoint()

    def _next_patch(self, key: str) -> tuple[Subscription, Decision, Status, bool] | None:
        """With whether it is the whole change."""
        subscription, decision = self._mirror.subscriptions[key], self._scheduler.decisions[key]
        record, inventory = self._records[key], self._mirror.inventory_of(key)
        self._order.waits_for.pop(key, None)
        if decision.observed_generation != subscription.generation:
            return None  # a newer decision is on its way
        if hold := why_held(subscription, decision, inventory):
            self._rest(key)
            self.held.add(key)
            self.recorder.note(subscription.identity, "FailedScheduling", hold, (subscription.generation, hold))
            return None
        self.held.discard(key)
        wanted = wanted_status(self._scheduler.engine, subscription, decision, inventory, record.bound)
        if wanted == subscription.status:
            self._written(subscription, decision, wanted, was_patched=False)
            return None
        self.unwritten_since.setdefault(key, anyio.current_time())
        taken = beyond(held_by(wanted, subscription), held_by(subscription.status, subscription))
        if not self._order.must_wait(key, taken):
            return subscription, decision, wanted, True
        if self._order.waits_for_itself(key) and (half := giving_up_only(wanted, subscription)) != subscription.status:
            del self._order.waits_for[key]
            return subscription, decision, half, False
        return None

    async def _write(
        self, subscription: Subscription, decision: Decision, wanted: Status, is_whole: bool, record: _Record,
        unsure: Holdings,
    ) -> None:  # fmt: skip
        """`unsure` is what earlier patches may have put on the hub."""
        identity, key = subscription.identity, decision.key
        path = SUBSCRIPTIONS.path(identity.namespace, f"{identity.name}/status")
        try:
            answer = await self._api.call("patch a status", "PATCH", path, merge_patch(subscription, wanted))
            record.sent, record.failures, self._failures = {}, 0, 0
            self._status.patches += 1
            self._problems.clear("patches")
            self._mirror.put_answer(identity, answer)
            if is_whole:
                self._written(subscription, decision, wanted, was_patched=True)
        except BridgeError as error:
            if 0 < status_of(error) < HTTPStatus.INTERNAL_SERVER_ERROR:
                record.sent = unsure
            self._failed(subscription, record, error)
        self._under_way.remove(key)
        self._touch(key)
        self._conditions.notify()

    def _failed(self, subscription: Subscription, record: _Record, error: BridgeError) -> None:
        identity, status, now = subscription.identity, status_of(error), anyio.current_time()
        record.failures += 1
        self._retry_at[identity.key] = now + retry_seconds(record.failures, error)
        if status in CHANGED_MEANWHILE:
            self._status.conflicts += 1
            record.conflicted_at = identity.version
            return
        self._status.failed_patches += 1
        if status in SLOW_DOWN:
            self._failures += self._paused_until <= now
            self._paused_until = max(self._paused_until, now + retry_seconds(self._failures, error))
        if status in SLOW_DOWN or NO_RIGHT in str(error):
            self._problems.report("patches", error)
        elif self.recorder.note(identity, "FailedScheduling", str(error), (subscription.generation, status)):
            structlog.get_logger().warning("a status cannot be written", key=identity.key, cause=str(error))

    def _written(self, subscription: Subscription, decision: Decision, status: Status, *, was_patched: bool) -> None:
        key, identity, record = decision.key, subscription.identity, self._records.get(decision.key)
        if record is None or record.uid != identity.uid:
            return
        record.bound, cause = status.binding_clusters, record.cause
        if len(record.sizes) > len(subscription.spec.feeds) + 1:
            record.sizes, record.sized_by = sizes_in(decision), decision
        if self._scheduler.decisions.get(key) is decision:
            record.cause = None
        if record.sent:
            record.sent = {}
            self._make_due(self._order.put(key, {}))
        self._rest(key)
        if not self.unwritten_since:
            self._problems.clear("patches")
        if was_patched and cause and cause.what not in NO_MOVES:
            self.recorder.note(identity, "Moved", f"{words.cause(cause)}: {words.placement(status)}", decision.time)
        elif was_patched and decision.phase == "Scheduled":
            self.recorder.note(identity, "Scheduled", words.placement(status), decision.time)
        if decision.phase == "Scheduled" or decision.reason == Reason.PREEMPTED:
            self.recorder.withdraw_failure(key)
        else:
            occasion = subscription.generation, decision.reason, decision.replicas
            self.recorder.note(identity, "FailedScheduling", words.shortfall(decision), occasion)

    def _has_room(self, cluster: str, replicas: Iterable[tuple[str, str, int]]) -> bool:
        amounts = Counter[str]()
        for key, feed, number in replicas:
            size = self._records[key].sizes.get(feed, Counter())
            amounts.update({name: number * amount for name, amount in size.items()})
        return self._scheduler.is_level and has_room_for(self._scheduler.engine, cluster, amounts)
