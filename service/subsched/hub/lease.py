"""The Lease that lets one scheduler write, taken by the same rules as Clusternet's own scheduler takes it.

Clocks are never compared: a holder's Lease has run out once it has been seen unchanged for its duration.
"""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import blake2b
from http import HTTPStatus
from typing import Any
from uuid import uuid4

import anyio
import structlog

from subsched.hub.api import Api, Refused, retry_seconds, status_of
from subsched.hub.problems import Problems
from subsched.hub.resources import LEASE_NAMESPACE, LEASES, answer_as
from subsched.runtime.bridging import BridgeError

CLUSTERNETS, OUR_OWN = "clusternet-scheduler", "subsched"
DURATION_SECONDS, RENEW_WITHIN_SECONDS, TRY_EVERY_SECONDS = 15, 10.0, 2.0
MAX_TRY_SECONDS, MAX_RELEASE_SECONDS = 5.0, 2.0
# Says whose decisions the statuses follow. It names the count of holders too, so a holder that ignores it voids it.
FOLLOWS = "subsched/follows"


class Lease:
    def __init__(self, api: Api, name: str, instance: str, problems: Problems) -> None:
        self.name = name
        self._api, self._problems, self._identity = api, problems, f"{instance}_{uuid4()}"
        self._spec: dict[str, Any] = {}  # as last seen
        self._seen_at = 0.0
        self._held_until = 0.0
        self._follows = ""  # a digest of the log's identity, if only its leaders have held the Lease since that was so
        self._turn = anyio.Lock()

    @property
    def holder(self) -> str | None:
        identity = self._spec.get("holderIdentity") or ""
        return identity.rpartition("_")[0] or identity or None

    def is_held(self) -> bool:
        return anyio.current_time() < self._held_until

    def follows(self, log: str) -> bool:
        return self._follows == _digest(log)

    async def follow(self, log: str) -> None:
        """From now on the statuses follow the decisions in this log."""
        while not self.follows(log):
            async with self._turn:
                pause = await self._try(_digest(log)) if self.is_held() else TRY_EVERY_SECONDS
            await anyio.sleep(0 if self.follows(log) else pause)

    async def while_held(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Wait for the Lease, and do some work until it is lost."""
        log = structlog.get_logger(lease=f"{LEASE_NAMESPACE}/{self.name}")
        try:
            awaited = None
            while (pause := await self._try()) and not self.is_held():
                if self.holder not in (None, awaited) and self._spec["holderIdentity"] != self._identity:
                    log.info("waiting for the Lease", holder=(awaited := self.holder))
                await anyio.sleep(pause)
            log.info("took the Lease")
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(work)
                await self._keep()
                tasks.cancel_scope.cancel()
            log.warning("lost the Lease")
        finally:
            await self._release()

    async def _keep(self) -> None:
        pause = TRY_EVERY_SECONDS
        while self.is_held():
            with anyio.CancelScope(deadline=self._held_until):
                await anyio.sleep(pause)
                async with self._turn:
                    pause = await self._try()

    async def _try(self, follows: str = "") -> float:
        """Take or renew it if that is allowed. Gives the time until the next try."""
        started_at = anyio.current_time()
        try:
            with anyio.move_on_after(MAX_TRY_SECONDS) as limit:
                await self._take(started_at, follows)
            if limit.cancelled_caught:
                raise BridgeError(f"cannot reach the hub at {self._api.server}: it did not answer in time")
        except BridgeError as error:
            if status_of(error) != HTTPStatus.CONFLICT:
                self._problems.report("lease", error)
                return max(TRY_EVERY_SECONDS, retry_seconds(1, error))
        self._problems.clear("lease")
        return TRY_EVERY_SECONDS

    async def _take(self, started_at: float, follows: str) -> None:
        lease = await self._read()
        spec, metadata, now = lease.setdefault("spec", {}), lease["metadata"], _timestamp()
        holder, transitions = spec.get("holderIdentity"), spec.get("leaseTransitions", 0)
        if holder != self._identity:
            was_held, self._held_until = self.is_held(), 0.0
            expires_at = self._seen_at + spec.get("leaseDurationSeconds", DURATION_SECONDS)
            if was_held or (holder and anyio.current_time() < expires_at):
                return
            spec |= {"acquireTime": now, "leaseTransitions": transitions + ("uid" in metadata)}
        log, _, since = metadata.setdefault("annotations", {}).get(FOLLOWS, "").partition("@")
        follows = follows or (log if since == str(transitions) else "")
        metadata["annotations"][FOLLOWS] = f"{follows}@{spec['leaseTransitions']}"
        spec |= {"holderIdentity": self._identity, "leaseDurationSeconds": DURATION_SECONDS, "renewTime": now}
        await self._write(lease)
        self._held_until, self._follows = started_at + RENEW_WITHIN_SECONDS, follows

    async def _release(self) -> None:
        """A successor need not wait for it to run out."""
        was_held, self._held_until = self.is_held(), 0.0
        if was_held:
            with anyio.move_on_after(MAX_RELEASE_SECONDS, shield=True), suppress(BridgeError):
                lease = await self._read()
                if self._spec.get("holderIdentity") == self._identity:
                    lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": _timestamp()}
                    await self._write(lease)

    async def _read(self) -> dict[str, Any]:
        try:
            body = await self._api.call("read the Lease", "GET", LEASES.path(LEASE_NAMESPACE, self.name))
            lease = answer_as(dict[str, Any], self._api, body)
        except Refused as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            lease = {"metadata": {"name": self.name}}
        if lease.get("spec", {}) != self._spec:
            self._spec, self._seen_at = dict(lease.get("spec", {})), anyio.current_time()
        return lease

    async def _write(self, lease: dict[str, Any]) -> None:
        method, name = ("PUT", self.name) if "uid" in lease["metadata"] else ("POST", "")
        await self._api.call("write the Lease", method, LEASES.path(LEASE_NAMESPACE, name), lease)
        self._spec, self._seen_at = dict(lease["spec"]), anyio.current_time()


def _digest(log: str) -> str:
    return blake2b(log.encode(), digest_size=8).hexdigest()


def _timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
