"""The demo's story. It sends events, and prints what the service is then seen to do: no outcome is scripted."""

import math
import time
from collections.abc import Callable, Sequence
from itertools import islice

import anyio
import msgspec

from subsched.cli.decisions import cause, placement
from subsched.cli.demo_sample import (
    BINPACK,
    CPUS_BY_CLUSTER,
    GPU,
    SPREAD,
    STATIC,
    TRAFFIC_SUBSCRIPTIONS,
    Manifest,
    among,
    cluster,
    subscription,
    traffic,
)
from subsched.cli.output import count, say
from subsched.explain.verdicts import explain
from subsched.model.config import Config
from subsched.model.decision import Decision, decode_decision
from subsched.model.decode import decode_document
from subsched.runtime.fleet_runner import FleetRunner
from subsched.runtime.ports import Message, Offsets

CONFIG = Config(failover_seconds=3, preemption_grace_seconds=2)
CAST = ("shop/web", "shop/checkout", "ops/agent", "shop/db", "ml/training", "ml/inference")
BACKOFFS_SHOWN = 4
WATCH_SECONDS = 0.02
PAUSE_SECONDS = 1.0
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
            for act in (self._place, self._back_off, self._wake, self._preempt, self._fail_over):
                await act()
                await anyio.sleep(PAUSE_SECONDS)
            say("", "6. Other teams' subscriptions keep coming, scaling and going. The dashboard shows them all.")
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
            subscription("shop/db", 3, large, BINPACK, among(region="us")),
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
        if not (holders := self._decision_by_name["shop/db"].binding_clusters):
            return
        lost, name = holders[0], holders[0].removeprefix("fleet/")
        say("", f"5. {lost} stops being ready. After {CONFIG.failover_seconds:g} s its replicas fail over.")
        await self._send(cluster(name, CPUS_BY_CLUSTER[name], ready=False))
        await self._until("shop/db", lambda decision: lost not in decision.binding_clusters)
        await anyio.sleep(PAUSE_SECONDS)
        self._line("is ready again, and takes new replicas", lost)
        await self._send(cluster(name, CPUS_BY_CLUSTER[name]))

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
        with anyio.move_on_after(2 * CONFIG.failover_seconds):
            while not (name in self._decision_by_name and holds(self._decision_by_name[name])):
                await anyio.sleep(WATCH_SECONDS)

    def _report(self, records: Sequence[tuple[str, bytes | None]]) -> None:
        for key, value in records:
            if value and key.removeprefix("Subscription/") in CAST:
                decision = decode_decision(value)
                self._decision_by_name[decision.subscription] = decision
                outcome = "  ".join(filter(None, (placement(decision), cause(decision))))
                self._line(f"{decision.phase:<13} {outcome}", decision.subscription)

    def _line(self, text: str, subject: str = "") -> None:
        say(f"{anyio.current_time() - self._started_at:6.1f} s  {subject and subject.ljust(15)}{text}")
