"""One seed's run with cordons, drains and rebalances. Leaders change in the middle of moves, and then all goes quiet.

python -m tests.engine.property.moves.run --seeds 0 5000     many seeds; prints the failing ones
python -m tests.engine.property.moves.run --replay 17        one seed, with every event, attempt and decision
"""

from subsched.engine import Engine
from subsched.model.decode import delete_event
from tests.engine.property import run
from tests.engine.property.holdings import Holding
from tests.engine.property.moves.checks import is_stepping
from tests.engine.property.moves.referee import MoveReferee
from tests.engine.property.moves.traffic import MoveTraffic

STEPS = 30


class Run(run.Run):
    traffic_type, referee_type = MoveTraffic, MoveReferee
    _changed_at = 0  # when a cluster or a cordon last did

    def play(self):
        self.log(f"{sorted(self.traffic.features)} {self.config}")
        self._step(run.decoded(self.traffic.opening()))
        for _ in range(STEPS):
            self._wait(self.world.now + self.traffic.pause_seconds())
            events = run.decoded(self.traffic.batch(self.world.decisions))
            if any(event.key.startswith(("ManagedCluster/", "Cordon/")) for event in events):
                self._changed_at = self.world.now
            self._step(events)
            is_moving = any(map(is_stepping, self.world.decisions.values()))
            for check in self._sweep, self._restore, self._hand_over, self._rebuild:
                if self.random.random() < (0.15 if is_moving else 0.04):
                    check()
        self.referee.go_quiet()
        # Without the cordons there is somewhere better to go.
        self.referee.play([delete_event("Cordon", name) for name in sorted(self.world.seen)])
        self.referee.go_quiet()
        for key in self.world.ours():
            if self.world.holding(key).total():
                self._rebalance_twice(key)
        return self

    def _rebalance_twice(self, key):
        """Others may take what the first one frees, and so give the second a better place."""
        first = self._rebalance(key)
        if first <= {key}:
            assert not self._rebalance(key), f"a second rebalance moved {key} again"
            self.referee.seen["second rebalances"] += bool(first)

    def _rebalance(self, key):
        """Gives those whose placement it changed."""
        start = len(self.records)
        self.referee.play(run.decoded([self.traffic.rebalance(key.partition("/")[2])]))
        self.referee.go_quiet()
        return {moved for moved, encoded in self.records[start:] if b'"cause"' in encoded}

    def _restore(self):
        super()._restore()
        if "auto" in self.traffic.features or "Static" in self.traffic.strategies:
            self.twin = None  # it does not know when a subscription was first placed

    def _take_over(self, engine, notes, who):
        """The successor leads from here on, so it is the one that has to end the moves."""
        super()._take_over(engine, notes, who)
        self.referee.seen[f"{who} in a step"] += any(map(is_stepping, self.world.decisions.values()))
        self.referee.engine, self.twin = engine, None
        if engine is not self.standby:  # compaction took the revisions that a rejection would go back to
            self.world.before_revision = dict.fromkeys(self.world.decisions, Holding())
        self.standby, self._learned, snapshot = self._follower(), len(self.records), engine.snapshot()
        for section in Engine.SECTIONS:
            self.standby.restore(section, snapshot[section])

    def _topics_tell_all(self):
        """Nor do they say how long a cluster has been eligible."""
        is_stable = self._changed_at + self.config.stable_seconds <= self.world.now
        return (is_stable or "auto" not in self.traffic.features) and super()._topics_tell_all()


if __name__ == "__main__":
    run.main(Run, __doc__)
