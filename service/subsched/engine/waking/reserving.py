"""Who has room held for it under `reserveAfterSeconds`: the first in queue order, for the places that it could use."""

import math
from collections.abc import Iterable

import numpy as np

from subsched.engine.earmarks import Earmark
from subsched.engine.state import State
from subsched.engine.subscription import Subscription
from subsched.engine.waking.waiting import Waiting
from subsched.fleet.compiled import Mask
from subsched.fleet.fleet import FleetChanges
from subsched.fleet.placements import bound_rows
from subsched.model.decision import Reason
from subsched.placement.earmarks import Choice, Chooser, blocked_places, busy_places, places_in, usable_places
from subsched.placement.gap import Gap
from subsched.placement.preemption.claims import is_within_guarantee
from subsched.placement.problem import HELPED_BY_ROOM, Problem
from subsched.placement.profile import PluginFailed

MAX_HOLDERS = 16
MAX_LOOKED_AT, MAX_PLANNED = 1024, 32  # in one dealing: shapes at the front of the queue, and those given a plan
FIRST_PATIENCE = 8  # times `reserveAfterSeconds` without progress, before it looks at other places; then it doubles
HELPED_BY_WAITING = HELPED_BY_ROOM | {Reason.QUOTA, Reason.PREEMPTED}


class Reserving:
    def __init__(self, state: State, waiting: Waiting) -> None:
        self.due_at = math.inf  # when they must be dealt again
        self._state, self._waiting, self._earmarks = state, waiting, state.earmarks
        self._after_seconds = state.config.queue.reserve_after_seconds
        self._usable: dict[Subscription, Mask] = {}  # of those that were looked at last time
        self._hopeless: dict[Subscription, bytes] = {}  # with these places barred
        self._hopeless_under: dict[str, dict[str, int]] = {}  # and with these caps, by namespace

    def waits(self, subscription: Subscription) -> None:
        """It has been tried, so what it asks for may have changed."""
        self._usable.pop(subscription, None)
        self._hopeless.pop(subscription, None)
        if subscription in self._earmarks:
            self._earmarks[subscription].barred = np.zeros(0, np.bool_)  # it is chosen anew
            self.due_at = -math.inf
        elif self._waiting.groups[subscription].head is subscription:
            self.heads(subscription)

    def heads(self, subscription: Subscription) -> None:
        """It has become the first of its shape."""
        self.due_at = min(self.due_at, subscription.waiting_since + self._after_seconds)

    def fleet_changed(self, changes: FleetChanges) -> None:
        if not (changes.altered or changes.standing or changes.nodes):
            return
        for earmark in self._earmarks.values():
            if changes.nodes or bound_rows(earmark.choice.room) & (changes.altered | changes.standing.keys()):
                earmark.barred = np.zeros(0, np.bool_)
        if self._earmarks or self._usable:
            self.due_at = -math.inf
        self._usable.clear()
        self._hopeless.clear()

    def quota_gained(self, namespace: str) -> None:
        caps = self._hopeless_under.get(namespace)
        if caps is not None and caps != self._state.fleet.quotas.terms_of(namespace).hard:
            self._hopeless = {one: barred for one, barred in self._hopeless.items() if one.namespace != namespace}
            self.due_at = -math.inf

    def run(self) -> None:
        if self._earmarks.has_vacancy or self.due_at <= self._state.clock():
            self.deal(self._waiting.first_heads(MAX_LOOKED_AT))

    def deal(self, waiting: Iterable[Subscription]) -> None:
        """Among some that wait, and the present holders."""
        state, earmarks, now = self._state, self._earmarks, self._state.clock()
        groups = self._waiting.groups  # only the first of a shape is ever woken
        holders = [groups[one].head if one in groups else one for one in earmarks]
        known = [one for one in {*waiting, *holders} if one.spec and one.reason in HELPED_BY_WAITING]
        times = [one.waiting_since + self._after_seconds for one in known]
        overdue = sorted((one for one, time in zip(known, times, strict=True) if time <= now), key=state.place_in_line)
        taken, dealt, planned = np.zeros(state.fleet.ledger.table.shape[2], np.bool_), dict[Subscription, Earmark](), 0
        self._usable = {one: self._usable[one] for one in overdue if one in self._usable}
        self._hopeless = {one: self._hopeless[one] for one in overdue if one in self._hopeless}
        capped = {namespace for namespace, terms in state.fleet.quotas.terms.items() if terms.hard}
        for one in overdue[:MAX_LOOKED_AT]:
            if len(dealt) == MAX_HOLDERS or planned == MAX_PLANNED:
                break
            if one not in self._usable or len(self._usable[one]) != len(taken):
                self._usable[one] = usable_places(state.describe_alone(one))
            has_room = bool((self._usable[one] > taken).any())
            if (has_room or one.namespace in capped) and self._hopeless.get(one) != taken.tobytes():
                earmark, was_planned = self._earmark(one, taken, has_room=has_room, is_first=one.namespace in capped)
                planned += was_planned
                if earmark is not None:
                    dealt[one] = earmark
                    capped.discard(one.namespace)
                    taken = taken | self._usable[one] if earmark.holds_room else taken
        self._replace(dealt)
        self._hopeless_under = {
            one.namespace: state.fleet.quotas.terms_of(one.namespace).hard for one in self._hopeless
        }
        self.due_at, earmarks.has_vacancy = min((time for time in times if time > now), default=math.inf), False

    def follow(self, holder: Subscription) -> None:
        """Room or quota was freed, and is not enough. What it holds may be better elsewhere now."""
        earmark, problem, now = self._earmarks[holder], self._state.describe_alone(holder), self._state.clock()
        if earmark.holds_room == bool(Gap(problem).quota_short) or len(earmark.barred) != problem.table.shape[2]:
            self.due_at = -math.inf
            return
        earmark.is_guaranteed = is_within_guarantee(problem)
        if not earmark.holds_room:
            return
        avoided = earmark.avoided
        try:
            if (chooser := Chooser(problem, earmark.barred | avoided)).may_improve(earmark.choice):
                choice = chooser.choose()
            elif now >= earmark.progressed_at + earmark.patience_seconds:
                # What runs there may never end. But leaving forfeits what has been gathered, so it goes only where
                # it would be running by now.
                earmark.patience_seconds *= 2
                if (blocked := blocked_places(problem, self._lasting(holder, earmark.progressed_at))) is None:
                    return
                avoided = blocked | busy_places(problem, earmark.choice.room)
                choice = Chooser(problem, earmark.barred | avoided).choose()
            else:
                return
        except PluginFailed:
            return
        if choice is not None:
            settings = earmark.is_guaranteed, earmark.barred, avoided, now, earmark.patience_seconds
            self._replace(self._earmarks | {holder: Earmark(choice, True, *settings)})

    def _lasting(self, holder: Subscription, since: float) -> Mask:
        """By owner: it was placed before a time, or is the holder."""
        lasting = np.zeros(len(self._state.fleet.ledger.owners), np.bool_)
        old = [2 * one.number for one in self._state.by_number if one and (one is holder or one.placed_at < since)]
        lasting[[owner for owner in old if owner < len(lasting)]] = True
        return lasting

    def _earmark(
        self, one: Subscription, taken: Mask, *, has_room: bool, is_first: bool
    ) -> tuple[Earmark | None, bool]:
        """Also says whether that took a plan."""
        problem, old = self._state.describe_alone(one), self._earmarks.get(one)
        lacks_quota = bool(Gap(problem).quota_short)
        if not (is_first if lacks_quota else has_room):
            return None, False
        barred = np.zeros_like(taken) if lacks_quota else taken
        is_same_fleet = old is not None and len(old.avoided) == len(taken)
        is_current = old is not None and old.holds_room != lacks_quota and len(old.barred) == len(taken)
        if old is not None and is_current and not (places_in(problem, old.choice.room.cells) & barred).any():
            old.barred = barred
            return old, False
        avoided = old.avoided if old is not None and is_same_fleet else np.zeros_like(taken)
        choice = self._choose(problem, barred | avoided) if avoided.any() else None
        if choice is None:
            choice, avoided = self._choose(problem, barred), np.zeros_like(taken)
        if choice is None:
            self._hopeless[one] = taken.tobytes()
            return None, True
        timing = (
            (old.progressed_at, old.patience_seconds)
            if old
            else (self._state.clock(), FIRST_PATIENCE * self._after_seconds)
        )
        return Earmark(choice, not lacks_quota, is_within_guarantee(problem), barred, avoided, *timing), True

    def _choose(self, problem: Problem, barred: Mask) -> Choice | None:
        try:
            choice = Chooser(problem, barred).choose()
        except PluginFailed:
            return None
        if choice is None or not choice.room.pod_sets:
            return None
        whole = choice.room.amounts() + problem.held.amounts()
        caps = self._state.fleet.quotas.terms_of(problem.spec.namespace).hard
        return choice if all(whole[name] <= cap for name, cap in caps.items()) else None

    def _replace(self, dealt: dict[Subscription, Earmark]) -> None:
        """They stay in queue order."""
        earmarks = self._earmarks
        for holder in [holder for holder in earmarks if holder not in dealt]:
            earmarks.put(holder, None)
        if list(dealt) == list(earmarks) and all(earmarks[holder] is earmark for holder, earmark in dealt.items()):
            return
        for holder, earmark in dealt.items():
            if holder not in earmarks:
                self._waiting.test_again(holder)
            earmarks.put(holder, earmark)
