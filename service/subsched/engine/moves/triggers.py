"""Whom a Rebalance event, or a cluster that has joined or returned, asks to rebalance."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from operator import itemgetter

from subsched.engine.commit import Commit
from subsched.engine.subscription import Subscription
from subsched.fleet.openings import Opening
from subsched.model.decision import Cause, What, read_decision
from subsched.model.objects import Policy, Rebalance
from subsched.placement.tables.standing import OPEN

LOOKED_AT_ONCE = 512  # with `short_steps`

Asked = Iterator[tuple[Subscription | None, Cause | None]]  # one item for each subscription that is looked at


class Triggers:
    def __init__(self, commit: Commit) -> None:
        self.requests: dict[Rebalance, float | None] = {}  # with when each was sent
        self.led_since = -math.inf
        self._commit, self._state, self._fleet = commit, commit.state, commit.state.fleet
        self._stable: list[tuple[int, Opening]] = []  # with their cluster rows
        self._asked: Asked | None = None

    @property
    def is_behind(self) -> bool:
        return self._asked is not None or bool(self.requests or self._stable)

    def next_timer(self) -> float:
        """Infinite if there is none."""
        openings = self._fleet.openings
        soonest = openings.timers.next() if self._state.has_auto or openings.has_uncordoned else math.inf
        return min(soonest, self._fleet.limits.peaks.timers.next())

    def run(self) -> None:
        state = self._state
        for row, opening in self._fleet.openings.take_stable(self._fleet.now):
            state.clusters_to_note.add(row)
            if state.has_auto or opening.uncordoned:
                self._stable.append((row, opening))
                self._fleet.ledger.mark_freed(row)  # its room may now mend a flaw
        for row, _ in self._fleet.limits.peaks.timers.take_due(self._fleet.now):
            self._fleet.ledger.mark_freed(row)
        while self.is_behind:
            asked = self._asked = self._asked or self._next()
            some = list(islice(asked, LOOKED_AT_ONCE))
            for subscription, cause in some:
                if subscription and cause and subscription.spec and subscription.moves != "Never":
                    self._commit.ask_to_rebalance(subscription, cause)
                    if cause.request:  # a person wants every cluster tried
                        self._commit.avoid(subscription, subscription.avoided, frozenset())
            if len(some) < LOOKED_AT_ONCE:
                self._asked = None
            if state.short_steps:
                return

    def _next(self) -> Asked:
        if not self.requests:
            stable, self._stable = self._stable, []
            cause_for = self._by_opening(stable)
            return ((one, cause_for(one)) for one in self._everyone())
        request = next(iter(self.requests))
        sent_at = self.requests.pop(request)
        cause, known = Cause(What.REBALANCE, request=request.name), self._state.subscriptions
        asked: Asked
        if request.subscriptions is not None:
            keys = (f"{kind}/{name}" for name in request.subscriptions for kind in ("Subscription", "Task"))
            asked = ((known.get(key), cause) for key in keys)
        else:
            asked = ((one, cause if request.namespace in (None, one.namespace) else None) for one in self._everyone())
        if sent_at is None or sent_at >= self.led_since:
            return asked
        return ((one, None if one and self._has_answered(one, cause, sent_at) else why) for one, why in asked)

    def _has_answered(self, subscription: Subscription, cause: Cause, sent_at: float) -> bool:
        """A predecessor may have committed some of its answers, and not yet the offsets."""
        encoded = self._state.store.decisions.entries.get(subscription.key, b"")
        if b'"request"' not in encoded:
            return False
        decision = read_decision(subscription.key, encoded)
        return decision.time >= sent_at and cause in (decision.cause, decision.move and decision.move.cause)

    def _everyone(self) -> Iterable[Subscription]:
        return list(self._state.subscriptions.values())

    def _by_opening(self, stable: list[tuple[int, Opening]]) -> Callable[[Subscription], Cause | None]:
        state, names = self._state, self._fleet.clusters.names
        stable.sort(key=lambda item: (item[1].time, names[item[0]]))

        @cache
        def opened(policy: Policy, is_auto: bool) -> list[tuple[float, Cause]]:
            candidates = state.profiles[policy.scheduler_name].candidates[policy]
            return [
                (opening.time, Cause(What.REBALANCE, names[row]))
                for row, opening in (stable if candidates.groups or not candidates.replicates else ())
                if candidates.standing[row] == OPEN and (is_auto or opening.uncordoned) and opening.is_new_to(policy)
            ]

        def cause_for(subscription: Subscription) -> Cause | None:
            if not subscription.spec or subscription.rebalance or not subscription.follows_openings:
                return None
            causes = opened(subscription.policy, subscription.moves == "Auto")
            first = bisect_right(causes, subscription.placed_at, key=itemgetter(0))
            return causes[first][1] if first < len(causes) else None

        return cause_for
