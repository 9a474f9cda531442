"""The fault simulation. One seed decides a whole run: the traffic, the faults, and every delay.

python -m tests.runtime.simulation --seeds 10000
python -m tests.runtime.simulation --first 5000 --seeds 5000
python -m tests.runtime.simulation --replay 1234
python -m tests.runtime.simulation --teams
"""

import argparse
import asyncio
import logging
import signal
import sys
import traceback
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from functools import partial
from random import Random
from unittest.mock import patch

import structlog
from msgspec.structs import replace

from chaos.rules.facts import Facts, Settings
from chaos.rules.judge import Judge
from chaos.rules.promise import BrokenPromise, require
from subsched.engine.moves import shedding
from subsched.engine.waking import watchers
from subsched.model.config import Config, QueueConfig
from subsched.runtime import checkpointer, committer, cursor, follower, ingest, leader, mender
from subsched.runtime.ports import Mend, Topic
from tests.runtime import virtual_time
from tests.runtime.checker import Checker
from tests.runtime.compaction import check_left_whole
from tests.runtime.faults import FAULTS, Faults
from tests.runtime.traffic import Traffic
from tests.runtime.world import World

CONFIG = Config(
    QueueConfig(max_backoff_seconds=2.0),
    failover_seconds=2.0,
    preemption_grace_seconds=1.0,
    startup_seconds=2.5,
    stable_seconds=1.5,
    settle_seconds=0.5,
)
RESERVE_AFTER_SECONDS = 1.0  # with teams
ROUNDS = 40
FAULT_SHARES = (0.3, 0.3, 0.05)  # a leader must sometimes outlast the timers
STEP_CRASH_SHARES = (0, 0, 0.3, 1)  # of the transactions that start or end a step
MAX_STEP_CRASHES = 5
REJECTION_SHARE = 0.05
MEND_SECONDS = 8.0  # the longest fault
QUIET_SECONDS = 6.0  # longer than a take-over and any timer after it
AVOIDED_SECONDS = 12 * CONFIG.startup_seconds  # a cluster where a step did not start
MAX_BUSY_SECONDS = 60.0
MAX_CPU_SECONDS = 30  # for one seed
MAX_REPORT_ROUNDS = 10
SWEPT_SECONDS = 3.0
RESTART_SECONDS = 8.0
UNMENDED_SHARE = 0.2  # of the runs: no right to write the events topic
LOSS_SHARE = 0.3  # of the others: a topic is deleted
LOSS_ROUNDS = 8
# A crash may take the only copy, and the fleet then rightly stops.
FAULTS_AFTER_LOSS = ("kafka_outage", "redis_outage", "redis_full", "doubtful_commits", "doubtful_checkpoints")
# A few records must be enough to meet each bound.
TIGHT_BOUNDS = [
    (checkpointer, "MAX_PENDING_ENTRIES", 6),
    (committer, "MAX_BATCH_STEPS", 2),
    (cursor, "MAX_READ_RECORDS", 2),
    (cursor, "SLICE_SECONDS", -1),
    (follower, "VERIFY_CHUNK", 1),
    (ingest, "MAX_HELD_LETTERS", 1),
    (leader, "MAX_SLICE_ATTEMPTS", 1),
    (leader, "MAX_UNANSWERED_EVENTS", 3),
    (committer, "MAX_BATCH_NOTES", 1),
    (mender, "MAX_KEYS_AT_ONCE", 2),
    (watchers, "SLOTS_AT_ONCE", 64),
]

logger = structlog.get_logger()


class Run:
    def __init__(self, world):
        self.world, self.random = world, world.random
        world.may_write_events = self.random.random() >= UNMENDED_SHARE
        self.instances = self.random.choice((1, 1, 2, 2, 3))
        self.checkers = {fleet: self._checker(fleet) for fleet in world.fleets}
        self.step_crash_share, self.step_crashes_left = self.random.choice(STEP_CRASH_SHARES), MAX_STEP_CRASHES
        self.decided_at = 0.0
        self.faults = Faults(world, self.checkers)
        self.violations = []
        self.history = []
        for fleet, checker in self.checkers.items():
            log = world.broker.log(fleet)
            log.append = partial(self._append, log.append, fleet, checker)
        world.on_stored = self._stored

    async def play(self):
        await self._storm(ROUNDS, FAULTS)
        await self._calm()
        self._check_progress()
        if self.world.may_write_events and self.random.random() < LOSS_SHARE:
            await self._lose_topics()
            await self._storm(LOSS_ROUNDS, FAULTS_AFTER_LOSS)
            await self._calm()
            self._check_progress()
        await self._check_restart_changes_nothing()

    def _checker(self, fleet):
        judge = Judge(Facts(), Settings(*(getattr(self.world.config, field.name) for field in fields(Settings))))
        world = self.world
        traffic = Traffic(
            world.broker.log(fleet),
            judge,
            self.random,
            world.later,
            is_mended=world.may_write_events,
            has_teams=bool(world.config.queue.reserve_after_seconds),
        )
        return Checker(traffic, judge)

    async def _lose_topics(self):
        world, fleet = self.world, self.random.choice(self.world.fleets)
        meanwhile = self.random.choice(("running", "paused", "killed"))
        either = [[Topic.EVENTS], [Topic.DECISIONS]]
        topics = self.random.choice(either if meanwhile == "killed" else [*either, [Topic.EVENTS, Topic.DECISIONS]])
        logger.info("LOSS", topics=topics, meanwhile=meanwhile)
        for process in world.running() if meanwhile == "killed" else ():
            process.kill()
        for process in world.leaders(fleet) if meanwhile == "paused" else ():
            process.pause()
            world.later(self.random.uniform(0.1, 6), process.resume)
        for topic in topics:
            world.broker.log(fleet).make_anew(topic, self.random.choice((1, 3)))
            self.checkers[fleet].see_loss(topic)

    async def _storm(self, rounds, faults):
        world, random = self.world, self.random
        world.max_delay_seconds = random.choice((0.002, 0.05, 0.2))
        kinds = random.sample(faults, random.randint(2, len(faults)))  # few kinds meet each other more often
        fault_share = random.choice(FAULT_SHARES)
        for _ in range(rounds):
            self._keep_instances()
            if random.random() < fault_share:
                kind = random.choice(kinds)
                logger.info("FAULT", kind=kind)
                getattr(self.faults, kind)()
            if random.random() < 0.1:
                self.faults.back_up()
            checker = self.checkers[random.choice(world.fleets)]
            for _ in range(random.choice((1, 1, 3))):
                checker.traffic.send_one()
            if checker.judge.last and random.random() < REJECTION_SHARE:
                checker.traffic.reject(random.choice(list(checker.judge.last.values())))
            await self._wait(random.choice((0.01, 0.1, 0.8)))

    async def _calm(self):
        logger.info("CALM")
        for process in self.world.running():
            process.after_steps(1, lambda: None)
        for checker in self.checkers.values():
            checker.traffic.mend()
        await self._wait(MEND_SECONDS)
        self._keep_instances()
        await self._await_quiet()
        if not self.world.running():  # the last one was paused while it stopped, and so outlasted that wait
            self._keep_instances()
            await self._await_quiet()
        self.step_crashes_left = 0
        self.world.loop.now += AVOIDED_SECONDS
        for checker in self.checkers.values():
            checker.traffic.clusters.grow()
        await self._await_quiet()
        for _ in range(MAX_REPORT_ROUNDS):  # room is exact only once usage has been reported since the last change
            if not sum(checker.traffic.clusters.report_true_usage() for checker in self.checkers.values()):
                return
            await self._await_quiet()
        raise BrokenPromise("never quiet: each usage report moves something")

    async def _await_quiet(self):
        began = self.world.loop.now
        while (left := max(began, self.decided_at) + QUIET_SECONDS - self.world.loop.now) > 0:
            require(self.decided_at < began + MAX_BUSY_SECONDS, f"never quiet: {self.history[-1]}")
            await self._wait(left)

    def _check_progress(self):
        for fleet, checker in self.checkers.items():
            checker.check_progress()
            flaws = check_left_whole(self.world.broker.log(fleet), checker.traffic)
            require(not flaws, "the events topic is not mended", *flaws)
            statuses = [process.service.fleets[fleet].status() for process in self.world.running()]
            require(all(status.ready for status in statuses), f"not ready: {statuses}")
            leaders = self.world.leaders(fleet)
            require(len(leaders) == 1, f"{len(leaders)} leaders")
            replica = leaders[0].service.fleets[fleet]._term.replica
            state = replica.engine.snapshot() | replica.versions.snapshot()
            stored = self.world.checkpoints.store(fleet).sections
            for section in sorted({*state, *stored}):
                mine, theirs = state.get(section, {}), stored.get(section, {})
                lacking, extra = mine.items() - theirs.items(), theirs.items() - mine.items()
                require(mine == theirs, f"the checkpoint has not healed: {section} lacks {lacking} and has {extra}")

    def _has_tie_for_held_room(self):
        """Only on a virtual clock do two begin to wait at one instant. A new leader may then order them otherwise."""
        for fleet in self.checkers:
            for process in self.world.leaders(fleet):
                state = process.service.fleets[fleet].engine.state
                times = Counter(one.waiting_since for one in state.subscriptions.values())
                if any(times[holder.waiting_since] > 1 for holder in state.earmarks):
                    return True
        return False

    async def _check_restart_changes_nothing(self):
        self.world.loop.now += leader.SWEEP_SECONDS  # a reason may be out of date until then
        await self._wait(SWEPT_SECONDS)
        if self._has_tie_for_held_room():
            return
        logger.info("RESTART")
        seen = len(self.history)
        for process in self.world.running():
            process.kill()
        if self.random.random() < 0.5:
            self.faults.compaction()
            self.faults.redis_flush()
        self.world.start()
        await self._wait(RESTART_SECONDS)
        require(all(self.world.leaders(fleet) for fleet in self.checkers), "nobody leads after a restart")
        # It may mend the events topic, and withdraw a KnownCapacity that its predecessor left behind.
        written = [entry for entry in self.history[seen:] if not isinstance(entry[3], Mend)]
        published = [entry for entry in written if entry[2] is not Topic.EVENTS or entry[3].value]
        require(not published, "a restart published", *published)

    def _keep_instances(self):
        while len(self.world.running()) < self.instances:
            self.world.start()

    async def _wait(self, seconds):
        await asyncio.sleep(seconds)
        if self.violations:
            raise self.violations[0]
        for checker in self.checkers.values():
            checker.check_history()

    def _append(self, append, fleet, checker, topic, messages, **options):
        messages = list(messages)
        for message in messages:
            self.history.append((self.world.loop.now, fleet, topic, message))
            logger.info(topic.upper(), fleet=fleet, key=message.key, value=message.value)
        steps = checker.step_edges
        with self._noting_violations():
            checker.see(topic, messages)
        if messages and (topic is Topic.DECISIONS or isinstance(messages[0], Mend)):
            self.decided_at = self.world.loop.now
        if checker.step_edges > steps and self.step_crashes_left and self.random.random() < self.step_crash_share:
            logger.info("FAULT", kind="crash_writer")
            self.step_crashes_left -= 1
            self.faults.crash_writer(fleet)
        return append(topic, messages, **options)

    def _stored(self, fleet, epoch):
        with self._noting_violations():
            self.checkers[fleet].see_checkpoint(self.world.checkpoints.store(fleet).stored_head, epoch)

    @contextmanager
    def _noting_violations(self):
        """They are found inside a server, which would pass them to the service as its own error."""
        try:
            yield
        except BrokenPromise as violation:
            logger.info("VIOLATION", what=str(violation))
            self.violations.append(violation)


def simulate(seed, *, teams=False):
    """Raise if the run breaks a promise. Returns all that was written to the topics."""
    random = Random(seed)

    async def main():
        fleets = ("default", "second") if random.random() < 0.1 else ("default",)
        config = replace(CONFIG, concurrent_moves=random.choice((1, 2, 3)))
        if teams:
            config = replace(config, queue=replace(config.queue, reserve_after_seconds=RESERVE_AFTER_SECONDS))
        async with World(seed, fleets=fleets, partitions=random.choice((1, 3)), config=config) as world:
            run = Run(world)
            await run.play()
        return run.history

    with ExitStack() as stack:
        stack.enter_context(patch.object(shedding, "SHORTEST_PAUSE_SECONDS", 2.0))  # as short as the other timers
        for bound in TIGHT_BOUNDS:
            if random.random() < 0.3:
                stack.enter_context(patch.object(*bound))
        return virtual_time.run(main)


def _stamp(_logger, _level, entry):
    process = virtual_time.PROCESS.get()
    return {"at": round(asyncio.get_running_loop().time(), 4), "by": process and process.name, **entry}


def _give_up(*_):
    raise RuntimeError("it does not end: the virtual clock stands still while anything is ready to run")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=200, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the seed to start from")
    parser.add_argument("--replay", type=int, metavar="SEED", help="run one seed, and print all that happens")
    parser.add_argument("--teams", action="store_true", help="with gangs, guarantees and reserveAfterSeconds")
    options = parser.parse_args()
    if options.replay is not None:
        structlog.configure(processors=[_stamp, structlog.processors.KeyValueRenderer()])
        simulate(options.replay, teams=options.teams)
        return 0
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    signal.signal(signal.SIGPROF, _give_up)
    failures = 0
    for seed in range(options.first, options.first + options.seeds):
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
        try:
            simulate(seed, teams=options.teams)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {traceback.format_exception_only(error)[-1].strip()}", flush=True)
    print(f"{options.seeds - failures} of {options.seeds} seeds passed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
