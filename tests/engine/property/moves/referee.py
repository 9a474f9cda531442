"""Judges a fleet in which replicas move by steps. No reference says where they go, so it checks properties alone."""

from tests.engine.property import checks as always
from tests.engine.property.holdings import Holding, Ledger
from tests.engine.property.moves import checks
from tests.engine.property.outlook import Outlook
from tests.engine.property.referee import Referee

QUIET_SECONDS = 3600  # far more than a dozen subscriptions need to move one replica at a time, in turn


class MoveReferee(Referee):
    def go_quiet(self):
        world, end = self.world, self.world.now + QUIET_SECONDS
        while (due := self.next_due()) < end:
            self.wait_until(due)
            self.play([])
        assert self.engine.next_timer() is None, "the fleet does not go quiet"
        self.sweep()
        for key in world.ours():
            checks.check_quiet(Outlook(world, key), world.decisions[key])

    def _attempt(self):
        key = self.engine.queue.front().key
        self._log(f"{self.world.now} attempt {key}")
        self.engine.attempt(self.engine.queue.pop_nowait())
        for decision in self._published():
            if decision.key == key or decision.reason != "Preempted":
                self._judge(decision)
            else:
                assert Holding.of(decision).total() <= self.world.holding(decision.key).total()
                self._record(decision)
        self.world.updated.discard(key)

    def _judge_shed(self, decision):
        self._judge(decision)

    def _judge(self, decision):
        world = self.world
        view, before, counted = Outlook(world, decision.key), Ledger(world.ledger), checks.without_surges(world)
        checks.check_decision(view, decision)
        self.seen[f"step {view.policy.strategy}"] += checks.is_stepping(decision)
        self._record(decision)
        always.check_room(view, before)
        if not view.divides and view.held.bound and view.held.bound <= world.draining():
            view.owed = view.owed + view.held.amounts()  # the replacement of its last copy comes first
        always.check_quota(view, counted, checks.without_surges(world))

    def _check_rest(self):
        for key in self.world.ours():
            if not self.is_backing_off(key):
                checks.check_surge(Outlook(self.world, key), self.world.decisions[key])
