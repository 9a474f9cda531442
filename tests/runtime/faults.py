"""What goes wrong in the fault simulation."""

from functools import partial

from subsched.runtime.memory.log import TOMBSTONE_RETENTION_SECONDS, Partition
from subsched.runtime.ports import LogError, StoreError, Topic
from tests.runtime import virtual_time
from tests.runtime.compaction import compact

MAX_PARTITIONS = 5


class Faults:
    """Each method that `FAULTS` names starts a fault, and arranges its end."""

    def __init__(self, world, checkers):
        self.world, self.checkers, self.random = world, checkers, world.random
        self._backups = []

    def crash(self):
        victim = self._victim()
        victim.after_steps(self.random.randint(1, 60), victim.kill)

    def terminate(self):
        self._victim().terminate()

    def pause(self):
        victim = self._victim()

        def freeze():
            victim.pause()
            self.world.later(self.random.uniform(0.1, 8), victim.resume)

        victim.after_steps(self.random.randint(1, 60), freeze)

    def partition(self):
        victim = self._victim()
        victim.partition()
        self.world.later(self.random.uniform(0.1, 6), victim.resume)

    def kafka_outage(self):
        self._for_a_while(vars(self.world), "kafka_up", False, True)

    def redis_outage(self):
        self._for_a_while(vars(self.world), "redis_up", False, True)

    def redis_full(self):
        self._for_a_while(vars(self.world), "redis_full", True, False)

    def doubtful_commits(self):
        self._for_a_while(self.world.doubt, LogError, 0.3, 0.0)

    def doubtful_checkpoints(self):
        self._for_a_while(self.world.doubt, StoreError, 0.5, 0.0)

    def redis_flush(self):
        self._set_store(self.random.choice(self.world.fleets), (None, {}, {}))

    def redis_rollback(self):
        if self._backups:
            self._set_store(*self.random.choice(self._backups))

    def redis_eviction(self):
        sections = self.world.checkpoints.store(self.random.choice(self.world.fleets)).sections
        if sections:
            del sections[self.random.choice(sorted(sections))]

    def compaction(self):
        for fleet, checker in self.checkers.items():
            compact(self.world.broker.log(fleet), checker, virtual_time.clock())

    def more_partitions(self):
        partitions = self.world.broker.log(self.random.choice(self.world.fleets)).topics[Topic.EVENTS]
        if self.world.may_write_events and len(partitions) < MAX_PARTITIONS:
            self.world.loop.now += 0.002  # timestamps count milliseconds
            partitions.append(Partition())

    def long_sleep(self):
        self.world.loop.now += 2 * TOMBSTONE_RETENTION_SECONDS
        self.compaction()

    def crash_writer(self, fleet):
        """The leader whose transaction has just committed dies before it hears so, or a few awaits later."""
        epoch = self.world.broker.log(fleet).epoch

        def crash(victim):
            victim.kill(noticed_in_seconds=self.random.choice((0.1, 0.1, 1)))
            self.random.choice((self.redis_flush, self.redis_rollback, self.back_up, self.back_up))()
            self.world.later(0, self.world.start)

        for process in self.world.running():
            if process.epochs.get(fleet) == epoch:
                process.after_steps(self.random.choice((1, 1, 5, 20)), partial(crash, process))

    def back_up(self):
        self._backups += [(fleet, self.world.copy_of_store(fleet)) for fleet in self.world.fleets]

    def _set_store(self, fleet, contents):
        self.world.set_store(contents, fleet)
        self.checkers[fleet].see_rollback(contents[0])

    def _victim(self):
        leaders = self.world.leaders(self.random.choice(self.world.fleets))
        return self.random.choice(leaders if leaders and self.random.random() < 0.7 else self.world.running())

    def _for_a_while(self, settings, name, faulty, normal):
        settings[name] = faulty
        self.world.later(self.random.uniform(0.1, 4), settings.__setitem__, name, normal)


FAULTS = [name for name in vars(Faults) if not name.startswith("_") and name not in ("back_up", "crash_writer")]
