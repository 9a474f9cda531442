"""The demo's story. It sends events, and prints what the service is then seen to do: no outcome is scripted."""

import math
import time
from collections.abc import Callable, Sequence
from itertools import islice

import anyio
import msgspec

from subsched.cli.decisions import cause, placement
from subsched.cli.demo_sample import (
    CPUS_BY_CLUSTER,
    GPU,
    SPREAD,
    STATIC,
    TRAFFIC_SUBSCRIPTIONS,
    Manifest,
    among,
    cluster,
    preferring,
    subscription,
    traffic,
)
from subsched.cli.output import count, say
from subsched.explain.drains import survey
from subsched.explain.verdicts import explain
from subsched.model.config import Config
from subsched.model.decision import Decision, What, decode_decision
from subsched.model.decode import decode_document
from subsched.runtime.fleet_runner import FleetRunner
from subsched.runtime.ports import Message, Offsets

CONFIG = Config(failover_seconds=3, preemption_grace_seconds=2, stable_seconds=3, settle_seconds=1)
HOME, DRAINED = "us-2", "eu-1"
CAST = ("shop/web", "shop/checkout", "ops/agent", "shop/db", "ml/training", "ml/inference")
MOVES = (What.FAILOVER, What.REBALANCE, What.DRAIN)
BACKOFFS_SHOWN = 4
WATCH_SECONDS = 0.02
PAUSE_SECONDS = 1.0
PATIENCE_SECONDS = 10.0
TRAFFIC_SECONDS = 0.25
TOTALS_SECONDS = 10.0


class Story:
    def __init__(self, fleet: FleetRunner) -> None:
        self._fleet = fleet
        self._traffic = traffic()
        self._decision_by_name: dict[str, Decision] = {}
        self._started_at = anyio.current_time()

    async def set_up(self) -> None:
        clusters = [cluster(name, cpus) for name, cpus in CPUS_BY_CLUSTER.items()]
        await self._fleet.committed(await self._send(*clusters, *islice(self._traffic, TRAFFIC_SUBSCRIPTIONS // 2)))

    async def tell(self) -> None:
        """Runs until it is cancelled."""
        self._started_at = anyio.current_time()
        self._fleet.decision_listeners.append(self._report)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._send_traffic)
            outage = self._fail_over, self._fail_back
            for act in (self._place, self._back_off, self._wake, self._preempt, *outage, self._drain):
                await act()
                await anyio.sleep(PAUSE_SECONDS)
            say("", "8. Other teams' subscriptions keep coming, scaling and going. The dashboard shows them all.")
            while True:
                self._line(self.totals())
                await anyio.sleep(TOTALS_SECONDS)

    def totals(self) -> str:
        counters = self._fleet.counters
        return f"{count(counters.events, 'event')} and {count(counters.decisions, 'decision')}"

    async def _place(self) -> None:
        say("", f"1. Four subscriptions arrive at a fleet of {len(CPUS_BY_CLUSTER)} clusters, and are placed.")
        small, large = {"cpu": "500m", "memory": "1Gi"}, {"cpu": 2, "memory": "8Gi"}
        sent = await self._send(
            subscription("shop/web", 6, small, SPREAD, among(region="eu")),
            subscription("shop/checkout", 6, small, STATIC, among(1, name="eu-1"), among(2, name="us-1")),
            subscription("ops/agent", 1, small, None, among(region="ap")),
            subscription("shop/db", 2, large, preferring(HOME), among(region="us"), policy={"moves": "Auto"}),
        )
        await self._fleet.committed(sent)

    async def _back_off(self) -> None:
        say("", "2. ml/training asks for 8 GPUs, and the fleet has none. Each failed attempt doubles its backoff.")
        key, seen = "Subscription/ml/training", 0
        await self._send(subscription("ml/training", 8, {"cpu": 2, GPU: 1}, SPREAD))
        await self._until("ml/training", lambda _: True)
        while seen < BACKOFFS_SHOWN and self._fleet.engine and key in self._fleet.engine.queue:
            state = self._fleet.engine.queue.state(key)
            if state and state.deadline and state.attempts > seen:
                seen = state.attempts
                wait_seconds = math.ceil(state.deadline - time.time())
                self._line(f"attempt {seen} failed: backing off for {wait_seconds} s", "ml/training")
            await anyio.sleep(WATCH_SECONDS)
        if self._fleet.engine and (explanation := explain(self._fleet.engine, key, limit=1)):
            for fix in explanation.fixes[:1]:
                self._line(f"explain: {fix}", "ml/training")

    async def _wake(self) -> None:
        say("", "3. A cluster with 8 GPUs joins. That wakes ml/training at once, in the middle of its backoff.")
        await self._send(cluster("gpu-1", 32, gpus=8))
        await self._until("ml/training", lambda decision: decision.phase == "Scheduled")

    async def _preempt(self) -> None:
        grace = CONFIG.preemption_grace_seconds
        say("", f"4. ml/inference, of higher priority, needs 2 of those GPUs. It preempts, with {grace:g} s of grace.")
        await self._send(subscription("ml/inference", 2, {"cpu": 2, GPU: 1}, SPREAD, priority=100))
        await self._until("ml/inference", lambda decision: decision.phase == "Scheduled")

    async def _fail_over(self) -> None:
        lost = f"fleet/{HOME}"
        say(
            "",
            f"5. {lost} has an outage. Its replicas are stranded for {CONFIG.failover_seconds:g} s, and fail over.",
        )
        await self._fleet.committed(await self._send(cluster(HOME, CPUS_BY_CLUSTER[HOME], ready=False)))
        if self._fleet.engine and (explanation := explain(self._fleet.engine, "Subscription/shop/db", limit=1)):
            self._line(f"explain: {explanation.summary}", "shop/db")
        await self._until("shop/db", lambda decision: lost not in decision.binding_clusters)

    async def _fail_back(self) -> None:
        stable = CONFIG.stable_seconds
        say(
            "",
            f"6. fleet/{HOME} is back. shop/db has `moves: Auto`, so after {stable:g} s it fails back, by steps.",
        )
        await self._send(cluster(HOME, CPUS_BY_CLUSTER[HOME]))
        await self._until("shop/db", lambda decision: decision.binding_clusters == [f"fleet/{HOME}"])

    async def _drain(self) -> None:
        drained = f"fleet/{DRAINED}"
        say("", f"7. {drained} is drained for maintenance. Each step adds replicas elsewhere before any leave.")
        cordon = {"kind": "Cordon", "cluster": drained, "drain": True, "reason": "kernel upgrade"}
        await self._fleet.committed(await self._send(cordon))
        with anyio.move_on_after(PATIENCE_SECONDS):
            while self._fleet.engine and not (left := survey(self._fleet.engine, [drained])).is_at_rest:
                await anyio.sleep(WATCH_SECONDS)
            if self._fleet.engine:
                self._line(f"{count(left.replicas, 'replica')} cannot leave" if left.stuck else "is empty", drained)
        await anyio.sleep(PAUSE_SECONDS)
        self._line("is uncordoned, and takes new replicas", drained)
        await self._send({"type": "DELETED", "object": cordon})

    async def _send_traffic(self) -> None:
        for manifest in self._traffic:
            await self._send(manifest)
            await anyio.sleep(TRAFFIC_SECONDS)

    async def _send(self, *manifests: Manifest) -> Offsets:
        events = [event for manifest in manifests for event in decode_document(msgspec.json.encode(manifest))]
        async with self._fleet.log.producer() as producer:
            return await producer.send([Message(event.key.encode(), event.source) for event in events])

    async def _until(self, name: str, holds: Callable[[Decision], bool]) -> None:
        """Someone may be changing the fleet from outside, so the story goes on without what does not happen."""
        with anyio.move_on_after(PATIENCE_SECONDS):
            while not (name in self._decision_by_name and holds(self._decision_by_name[name])):
                await anyio.sleep(WATCH_SECONDS)

    def _report(self, records: Sequence[tuple[str, bytes | None]]) -> None:
        for key, value in records:
            if value and key.removeprefix("Subscription/") in CAST:
                decision = decode_decision(value)
                self._decision_by_name[decision.subscription] = decision
                why = f"({decision.cause.what})" if decision.cause and decision.cause.what in MOVES else ""
                outcome = "  ".join(filter(None, (placement(decision), why, cause(decision))))
                self._line(f"{decision.phase:<13} {outcome}", decision.subscription)

    def _line(self, text: str, subject: str = "") -> None:
        say(f"{anyio.current_time() - self._started_at:6.1f} s  {subject and subject.ljust(15)}{text}")
