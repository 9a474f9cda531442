"""Waking exactly those waiting subscriptions that a change lets fit, in queue order.

Freed room makes some groups hopeful. The first of their heads that a dry run would place is woken. Only after its
attempt is the next one tested, against what room is left. So a small gain wakes few.
"""

from subsched.engine.moves.pacing import Pace, foresee, is_paced
from subsched.engine.state import State
from subsched.engine.subscription import Subscription
from subsched.engine.waking.reserving import Reserving
from subsched.engine.waking.waiting import Group, Waiting
from subsched.model.decision import Reason
from subsched.placement.needs import needs_of
from subsched.placement.preemption.claims import claimed, is_within_guarantee
from subsched.placement.preemption.search import wants_to_preempt
from subsched.placement.problem import SCHEDULED, Outcome, Problem, Shortfall


class WakeUps:
    def __init__(self, state: State) -> None:
        self.waiting = Waiting(state)
        self.reserving = Reserving(state, self.waiting) if state.config.queue.reserve_after_seconds else None
        self.woken: Subscription | None = None  # and not tried yet
        self._state, self._ledger, self._ordering = state, state.fleet.ledger, state.ordering
        self._dry_run: tuple[int, Outcome] | None = None  # of the one that is woken, and the ledger's version then
        self._footing: object = None  # in the queue's order, when it was woken
        self._seen_freed_at = 0
        self._searched_at = 0  # room that was freed up to this version can help nobody

    @property
    def is_searching(self) -> bool:
        """Whether `run` has work left."""
        has_news = self.waiting.has_untested or self._ledger.last_freed_at > self._searched_at
        return has_news and self.woken is None and bool(self.waiting.groups)

    @property
    def is_idle(self) -> bool:
        """Whether all that wait have been tested against all that was freed."""
        return self.woken is None and not self.is_searching and not self._ledger.quotas.freed

    def wait(self, subscription: Subscription, shortfall: Shortfall) -> None:
        """File a subscription that the queue holds, after an outcome that left it waiting."""
        state, problem = self._state, shortfall.problem
        place = state.queue.state(subscription.key)
        assert place is not None
        is_alone = bool(problem.held.packed or subscription.avoided or problem.profile.extensions or problem.uncounted)
        is_alone |= bool(subscription.owed) or subscription in state.groups.keys or subscription in state.put_off
        asked = [(pod_set.request, pod_set.replicas) for pod_set in problem.pod_sets]
        who = subscription.key if is_alone or shortfall.reason is Reason.TOO_LARGE else subscription.namespace
        shape = subscription.policy, who, subscription.priority, problem.spec.preempts, *asked
        self._set_needs(self.waiting.add(subscription, shape, place.arrival), shortfall)
        if self.reserving:
            self.reserving.waits(subscription)
        if self.woken is subscription:
            self.woken = None

    def forget(self, subscription: Subscription) -> None:
        group = self.waiting.groups.get(subscription)
        self.waiting.remove(subscription)
        if self.reserving and group:
            self.reserving.heads(group.head)
        if self.woken is subscription:
            self.woken = None

    def outcome_of(self, subscription: Subscription) -> Outcome | None:
        """That of the dry run which woke it, unless anything has changed since."""
        is_current = subscription is self.woken and self._dry_run and self._dry_run[0] == self._ledger.version
        return self._dry_run[1] if self._dry_run and is_current else None

    def run(self) -> None:
        """See that one is woken if any can be placed."""
        ledger, waiting = self._ledger, self.waiting
        if self.reserving and not self._state.following:
            for namespace in ledger.quotas.freed:
                self.reserving.quota_gained(namespace)
            self.reserving.run()
        has_gained = bool(ledger.quotas.freed) or ledger.last_freed_at > self._seen_freed_at
        if ledger.quotas.have_new_rights:
            waiting.test_all_again()
        elif ledger.quotas.may_have_borrowed:
            waiting.others_borrowed()
        ledger.quotas.have_new_rights = ledger.quotas.may_have_borrowed = False
        while ledger.quotas.freed:
            waiting.quota_gained(ledger.quotas.freed.pop())
        self._seen_freed_at = ledger.last_freed_at
        if self.woken is None:
            if self.is_searching:
                self._search()
        elif has_gained or self._footing != self._ordering.footing(self.woken):  # another may now be ahead of it
            self._search()

    def _search(self) -> None:
        state, waiting, woken, self.woken = self._state, self.waiting, self.woken, None
        if self._ordering.reads_fleet:  # any placement may have reordered them
            waiting.order_changed()
        end = state.work_done() + state.slice_work if state.short_steps else 0
        while (group := waiting.first_hopeful(self._searched_at)) is not None:
            if group.head is woken or self._would_gain(group):
                self.woken, self._footing = group.head, self._ordering.footing(group.head)
                state.queue.activate(group.head.key)
                return
            if end and state.work_done() > end:
                return
        self._searched_at = self._ledger.version

    def _would_gain(self, group: Group) -> bool:
        problem = self._state.describe(group.head)
        pace = foresee(self._state, group.head, problem)
        outcome, shortfall = pace.outcome, pace.outcome.shortfall
        is_newly_whole = outcome.reason is SCHEDULED and group.head.reason != SCHEDULED
        if shortfall is None or is_newly_whole or would_change(self._state, group.head, problem, pace):
            self._dry_run = None if is_paced(self._state, group.head) else (self._ledger.version, outcome)
            return True
        self._set_needs(group, shortfall)
        if self.reserving and group.head in self._state.earmarks:
            self.reserving.follow(group.head)
        return False

    def _set_needs(self, group: Group, shortfall: Shortfall) -> None:
        is_exempt = self.reserving and shortfall.pod_set and is_within_guarantee(shortfall.problem)
        takes_held_room = bool(is_exempt) or group.head in self._state.earmarks
        candidates, needs = shortfall.problem.candidates, needs_of(shortfall, takes_held_room=takes_held_room)
        if group.head in self._state.put_off:  # room that lower priorities free is no gain to one that may evict them
            needs.free = needs.free + needs.by_preempting
        if self.reserving and shortfall.pod_set and not takes_held_room:
            needs.claim = tuple(claimed(shortfall.problem).items())
        self.waiting.set_needs(group, needs, candidates.replicates or candidates.constrained)


def would_change(state: State, subscription: Subscription, problem: Problem, pace: Pace) -> bool:
    """Whether an attempt that was so foreseen would place, preempt or line up, or find that a plugin fails."""
    outcome = pace.outcome
    if outcome.reason is Reason.PLUGIN or not outcome.placement.same_as(problem.held):
        return True
    if pace.awaits_turn and subscription not in state.turns.in_line:
        return True
    return subscription not in state.put_off and wants_to_preempt(problem, outcome.shortfall)
