"""How long a hard input holds the service's event loop, and what becomes of small subscriptions meanwhile."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import count

from benchmarks.figure import Figure
from benchmarks.lab import SUBSCRIPTIONS, Lab
from benchmarks.rig import clients
from benchmarks.rig.deployment import Deployment
from benchmarks.rig.stalls import MAX_STALL_MILLIS, longest_stall
from benchmarks.workloads import hard
from chaos.waiting import Failure
from subsched.model.decision import decode_decision
from subsched.model.limits import MAX_FEEDS

GIVE_UP_SECONDS = 180
BYSTANDER_EVERY_SECONDS = 0.1
MAX_BYSTANDER_MILLIS = 1000  # a few of the longest stops that are allowed, and a commit
POLL_SECONDS = 0.02


class Trial:
    """Sends one hard input, and small subscriptions until it is decided."""

    def __init__(self, deployment: Deployment, case: hard.HardInput) -> None:
        self._deployment, self._case = deployment, case
        self._awaited = set(case.concerned)
        self._sent_at_by_bystander: dict[str, float] = {}
        self._waits_seconds: list[float] = []
        self.reasons = Counter[str]()

    def run(self) -> float:
        """The seconds until everything is decided and in the checkpoint, or until it is given up."""
        deployment, numbers = self._deployment, count()
        with closing(clients.open_tail(deployment.kafka, deployment.decisions_topic)) as tail:
            started = next_send = time.perf_counter()
            deployment.send(self._case.trigger)
            while self.undecided and (now := time.perf_counter()) < started + GIVE_UP_SECONDS:
                if self._awaited and now >= next_send:
                    record, next_send = hard.bystander(next(numbers)), now + BYSTANDER_EVERY_SECONDS
                    self._sent_at_by_bystander[record.key] = now
                    deployment.send(record)
                for message in tail.consume(clients.BATCH, POLL_SECONDS):
                    self._note(clients.key_of(message), message.value())
        if not self.undecided:
            deployment.stage([hard.bystander(next(numbers))])
            deployment.release()  # writing the checkpoint may hold the loop too
        return time.perf_counter() - started

    @property
    def undecided(self) -> int:
        return len(self._awaited) + len(self._sent_at_by_bystander)

    @property
    def waits_millis(self) -> list[float]:
        """Of the small subscriptions. One that has no decision counts as having waited until now."""
        open_waits = [time.perf_counter() - sent_at for sent_at in self._sent_at_by_bystander.values()]
        return [seconds * 1000 for seconds in self._waits_seconds + open_waits]

    def _note(self, key: str, value: bytes | None) -> None:
        if key in self._sent_at_by_bystander:
            self._waits_seconds.append(time.perf_counter() - self._sent_at_by_bystander.pop(key))
        elif key in self._awaited and value:
            reason = decode_decision(value).reason
            # A preemptor is told that it lacks room while its victims are sought, and is then nominated.
            if reason == "Scheduled" or not self._case.preempts:
                self._awaited.remove(key)
                self.reasons[reason] += 1


def preemptors(lab: Lab) -> Iterator[Figure]:
    """stops of the event loop: 1,000 and 10,000 replicas, spread by zone, preempt on 1,000 full clusters"""
    yield from _try_each(lab, [hard.preemptor(lab.scaled(100), share) for share in (1, hard.TENANTS_PER_CLUSTER)])


def giants(lab: Lab) -> Iterator[Figure]:
    """the same for a million replicas under topology constraints, and for 1,000 feeds, on 5,000 clusters"""
    per_zone = min(500, lab.scaled(500))  # any more would be past the limit of replicas
    cases = [hard.many_replicas(per_zone, labels) for labels in (["zone"], ["zone", "provider"], ["site"])]
    yield from _try_each(lab, [*cases, hard.many_feeds(per_zone, min(MAX_FEEDS, lab.scaled(MAX_FEEDS)))])


def manifest(lab: Lab) -> Iterator[Figure]:
    """the same when a Deployment that 100,000 subscriptions read changes its count"""
    yield from _try_each(lab, [hard.shared_manifest(lab.scaled(100), lab.scaled(SUBSCRIPTIONS))])


def _try_each(lab: Lab, cases: list[hard.HardInput]) -> Iterator[Figure]:
    """A loop that never stops proves nothing if the work is not done: that fails, once the rest are measured."""
    faults = []
    for case in cases:
        with lab.deployment() as deployment:
            deployment.stage(case.setting)
            deployment.release()
            trial = Trial(deployment, case)
            stall, seconds = longest_stall(deployment.leader, trial.run)
            waits = trial.waits_millis
        outcome = ", ".join(f"{number:,} {reason}" for reason, number in trial.reasons.items()) or "no decision"
        small = f"{len(waits):,} small subscriptions were sent meanwhile"
        detail = f"{outcome} in {seconds:.1f} s; {small}, and waited up to {max(waits):,.0f} ms"
        yield Figure(f"loop blocked: {case.name}", stall * 1000, "ms", "at most", MAX_STALL_MILLIS, detail)
        if case.preempts:
            yield Figure(f"longest wait beside {case.name}", max(waits), "ms", "at most", MAX_BYSTANDER_MILLIS, small)
        if trial.undecided:
            faults.append(f"{case.name}: {trial.undecided:,} had no decision after {GIVE_UP_SECONDS} s")
        elif case.fits and set(trial.reasons) != {"Scheduled"}:
            faults.append(f"{case.name} fits, and got {outcome}")
    if faults:
        raise Failure("; ".join(faults))
