"""One seed's run: random traffic through a refereed engine, with a twin, a standby and rebuilds beside it.

python -m tests.engine.property.run --seeds 0 5000     many seeds; prints the failing ones
python -m tests.engine.property.run --replay 17        one seed, with every event, attempt and decision
"""

import argparse
import json
import random
import sys
import traceback
from collections import Counter
from hashlib import sha256

from subsched.engine import Engine
from subsched.engine.simulation import Simulation
from subsched.model.decode import decode_record, delete_event
from tests.engine.property.holdings import Ledger
from tests.engine.property.outlook import Outlook
from tests.engine.property.referee import Referee
from tests.engine.property.traffic import Traffic

STEPS = 40


class Run:
    traffic_type, referee_type = Traffic, Referee

    def __init__(self, seed, log=lambda line: None):
        self.traffic, self.random, self.log = self.traffic_type(seed), random.Random(f"checks {seed}"), log
        self.config = self.traffic.config
        self.referee = self.referee_type(self.config, log)
        self.world, self.records = self.referee.world, self.referee.records
        self.twin = Simulation(self.config)
        self._forgotten = set()  # absent clusters: a snapshot need not say whether they were deleted or never seen
        self.standby, self._learned = self._follower(), 0

    @property
    def engine(self):
        return self.referee.engine

    def play(self):
        self.log(f"{sorted(self.traffic.features)} {self.config}")
        self._step(decoded(self.traffic.opening()))
        for _ in range(STEPS):
            self._wait(self.world.now + self.traffic.pause_seconds())
            self._step(decoded(self.traffic.batch(self.world.decisions)))
            for check in self._resend, self._sweep, self._restore, self._rebuild:
                if self.random.random() < 0.08:
                    check()
        self._sweep()
        while self.referee.may_shed():
            self._wait(self.world.now + 1)
            self._step([])
        self._hand_over()
        return self

    def digest(self):
        return sha256(repr(self.records).encode()).hexdigest()

    def _step(self, events):
        start = len(self.records)
        self.referee.play(events)
        if any(self._forgotten.intersection(_adopted_on(event)) for event in events):
            self._restore()
        elif self.twin:
            self._compare(start, self.twin.feed(events))
        if self.random.random() < 0.5:  # a standby reads the two topics in any interleaving
            self._follow()
        for event in events + self._own_events():
            self.standby.apply(event)
        self.standby.settle()
        self.standby.verify(self.random.choice((0, 2, 100)))

    def _wait(self, time):
        start = len(self.records)
        self.referee.wait_until(time)
        if self.twin:
            self._compare(start, self.twin.run_until(time))
            self.twin.now = float(time)

    def _compare(self, start, batches):
        ours = [encoded for _, encoded in self.records[start:] if encoded]
        theirs = [line for batch in batches for line in batch]
        while (timer := self.twin.engine.next_timer()) is not None and timer <= self.twin.now:
            theirs += [line for batch in self.twin.feed([]) for line in batch]
        assert theirs == ours, f"the twin decides otherwise: {[line for line in theirs if line not in ours]}"

    def _resend(self):
        """A heartbeat that reports usage is left out where it would change the estimate of foreign load."""
        events = [event for event in self.world.events.values() if self._is_steady(event)]
        self.random.shuffle(events)
        start = len(self.records)
        self._step([again for event in events for again in decode_record(None, event.source)])
        assert len(self.records) == start, "a resend published something"

    def _sweep(self):
        start = len(self.records)
        self.referee.sweep()
        if self.twin:
            self.twin.engine.sweep()
            self._compare(start, self.twin.feed([]))

    def _restore(self):
        self.log(f"{self.world.now} restore")
        if self.referee.may_shed():
            self.twin = None
            return
        self.twin = Simulation(self.config, snapshot=self.engine.snapshot(), now=float(self.world.now))
        self._compare(len(self.records), self.twin.feed([]))
        self._forgotten = (self.world.seen | self.world.down_since.keys()) - self.world.clusters.keys()
        self.referee.seen["restores"] += 1
        # A restart counts silence from nothing, and takes more to be young. Later reports may then tell the two apart.
        if self.config.stale_seconds or ("usage" in self.traffic.features and self._recent().total()):
            self.twin = None

    def _recent(self):
        """The reservations that are young after a restart."""
        world, ledger = self.world, Ledger()
        for key, decision in world.decisions.items():
            if world.now < decision.time + self.config.startup_seconds:
                ledger.book(key, world.holding(key))
        return ledger

    def _own_events(self):
        records = self.referee.own_events.items()
        return [event for key, value in records for event in decode_record(key.encode(), value)]

    def _rebuild(self):
        if self._topics_tell_all():
            engine = self._follower()
            for key, encoded in dict(self.records).items():
                engine.learn(key, encoded)
            deleted = [delete_event("ManagedCluster", name) for name in self.world.seen - self.world.clusters.keys()]
            events = sorted([*self.world.events.values(), *deleted, *self._own_events()], key=lambda event: event.key)
            for event in self.random.sample(events, len(events)):
                engine.apply(event)
            self._take_over(engine, {}, "a rebuild")
            self.referee.seen["rebuilds"] += 1

    def _hand_over(self):
        if not self.referee.may_shed():
            self._follow()
            self._take_over(self.standby, self.engine.snapshot()["notes"], "a standby")

    def _follower(self):
        return Engine(self.config, lambda: float(self.world.now), following=True)

    def _follow(self):
        for key, encoded in self.records[self._learned :]:
            self.standby.learn(key, encoded)
        self._learned = len(self.records)

    def _take_over(self, engine, notes, who):
        self.log(f"{self.world.now} {who} takes over")
        engine.lead(notes)
        while engine.verify(100) or engine.drain(100):
            engine.settle()
        published = engine.take_decisions()
        assert not published, f"{who} published something: {published}"
        assert engine.decisions == self.engine.decisions and not engine.orphans()

    def _is_steady(self, event):
        kind, _, name = event.key.partition("/")
        world = self.world
        return kind != "ManagedCluster" or (world.foreign[name] == world.foreign_now(name) and name not in world.silent)

    def _topics_tell_all(self):
        """Neither topic says when a cluster changed, what was rejected, or what we held when usage was reported."""
        world, recent = self.world, self._recent()
        if world.recovering() or world.excess_since or world.silent:
            return False
        for key in world.ours():
            view = Outlook(world, key)
            timed = (view.tolerated_seconds(taint) for taints in world.tainted_since.values() for taint in taints)
            if world.avoided[key] or self.referee.is_backing_off(key) or 15 in timed:
                return False
        estimates = ((name, young) for name in world.clusters for young in (recent.on(name), Counter()))
        return all(world.foreign[name] == world.foreign_at_most(name, young) for name, young in estimates)


def _adopted_on(event):
    adopted = getattr(event.object, "adopted", None)
    return adopted.clusters if adopted else ()


def decoded(documents):
    return [event for document in documents for event in decode_record(None, json.dumps(document).encode())]


def main(run_type, description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 1000), metavar=("FIRST", "END"))
    parser.add_argument("--replay", type=int, metavar="SEED")
    arguments = parser.parse_args()
    if arguments.replay is not None:
        print(run_type(arguments.replay, print).play().digest())
        return
    seeds, failed = range(*arguments.seeds), 0
    for seed in seeds:
        try:
            run_type(seed).play()
        except Exception as error:
            failed += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            print(f"seed {seed}: {frame.name}:{frame.lineno}: {error!r:.160}", flush=True)
    print(f"{len(seeds) - failed} of {len(seeds)} seeds pass")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main(Run, __doc__)
