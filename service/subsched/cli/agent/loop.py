"""Following decisions, checking those that touch the cluster, and answering conflicts."""

from collections.abc import Callable, Mapping
from typing import Literal

import anyio
from msgspec import Struct

from subsched.cli.agent.checker import NodeChecker
from subsched.cli.agent.node_file import NodeFile
from subsched.cli.agent.state import AcceptedDecisions
from subsched.cli.output import count
from subsched.client import Client, ClientError
from subsched.model.decision import Decision
from subsched.model.encode import rejection_event
from subsched.model.errors import InvalidInput
from subsched.model.objects import Rejection

Outcome = Literal["Accepted", "Rejected", "Released"]

FILE_POLL_SECONDS = 1.0
RESEND_SECONDS = 2.0


class Verdict(Struct):
    verdict: Outcome
    kind: str
    subscription: str
    revision: int
    replicas: int  # that the decision puts on this cluster
    message: str = ""


class Agent:
    def __init__(
        self,
        client: Client,
        node_file: NodeFile,
        accepted: AcceptedDecisions,
        *,
        on_verdict: Callable[[Verdict], None],
        on_remark: Callable[[str], None],
    ) -> None:
        self._client = client
        self._node_file = node_file
        self._cluster = node_file.cluster
        self._accepted = accepted
        self._on_verdict = on_verdict
        self._on_remark = on_remark
        self._checker = NodeChecker(self._cluster, node_file.nodes)
        for decision in accepted.by_key.values():
            self._checker.adopt(decision)

    async def run(self) -> None:
        async with anyio.create_task_group() as group, self._client.follow() as stream:
            group.start_soon(self._poll_node_file)
            nodes, running = count(len(self._node_file.nodes), "node"), count(len(self._accepted.by_key), "placement")
            self._on_remark(f"Following {self._cluster}: {nodes}, {running} accepted before")
            await self._catch_up(stream.current)
            async for decision in stream:
                await self._judge(decision)
            group.cancel_scope.cancel()

    async def _catch_up(self, current: Mapping[str, Decision]) -> None:
        """What left or shrank is taken first, so that the room it freed counts for what came or grew."""
        for key, earlier in list(self._accepted.by_key.items()):
            if key not in current or self._cluster not in current[key].binding_clusters:
                self._release(current.get(key, earlier))
        known = self._accepted.by_key

        def growth_last(decision: Decision) -> tuple[bool, float]:
            earlier = known.get(decision.key)
            return earlier is None or self._replicas(decision) > self._replicas(earlier), decision.time

        for decision in sorted(current.values(), key=growth_last):
            if decision != known.get(decision.key):
                await self._judge(decision)

    async def _judge(self, decision: Decision) -> None:
        if self._cluster not in decision.binding_clusters:
            if decision.key in self._accepted.by_key:
                self._release(decision)
            return
        self._refresh_nodes()
        if rejection := self._checker.check(decision):
            await self._send(rejection)
            self._tell("Rejected", decision, self._replicas(decision), rejection.message)
        else:
            self._accepted.put(decision)
            self._tell("Accepted", decision, self._replicas(decision))

    def _release(self, decision: Decision) -> None:
        self._checker.forget(decision.key)
        self._accepted.remove(decision.key)
        self._tell("Released", decision, 0)

    async def _send(self, rejection: Rejection) -> None:
        """Until it arrives the scheduler believes that the replicas run, so it outlasts an outage."""
        while True:
            try:
                return await self._client.send([rejection_event(rejection)])
            except ClientError as error:
                self._on_remark(f"warning: will try again to reject {rejection.subscription}: {error}")
                await anyio.sleep(RESEND_SECONDS)

    async def _poll_node_file(self) -> None:
        """So that whoever breaks the file hears of it now, and not at the next decision."""
        while True:
            await anyio.sleep(FILE_POLL_SECONDS)
            self._refresh_nodes()

    def _refresh_nodes(self) -> None:
        try:
            if self._node_file.refresh():
                self._checker.set_nodes(self._node_file.nodes)
                self._on_remark(f"Read {count(len(self._node_file.nodes), 'node')} from {self._node_file.path}")
        except InvalidInput as error:
            self._on_remark(f"warning: keeping the last good nodes: {error}")

    def _replicas(self, decision: Decision) -> int:
        if self._cluster not in decision.binding_clusters:
            return 0
        index = decision.binding_clusters.index(self._cluster)
        return sum(counts[index] for counts in decision.replicas.values() if counts)

    def _tell(self, outcome: Outcome, decision: Decision, replicas: int, message: str = "") -> None:
        self._on_verdict(Verdict(outcome, decision.kind, decision.subscription, decision.revision, replicas, message))
