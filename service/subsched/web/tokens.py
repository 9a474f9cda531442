"""The bearer tokens that are in force, and their rotation through files.

Whether a token is needed is settled at start, so nothing that later happens to a file opens the service.
"""

import hashlib
import os
from collections.abc import Iterable
from typing import Literal, NamedTuple

import anyio
import structlog

from subsched.model.errors import InvalidInput
from subsched.runtime.settings import Environment, read_secret, read_token

Role = Literal["full", "read-only", "unknown", "none"]

VARIABLE_BY_ROLE: dict[Role, str] = {"read-only": "SUBSCHED_READ_ONLY_TOKEN", "full": "SUBSCHED_TOKEN"}
RELOAD_SECONDS = 1.0
MAX_BAD_READS = 10  # in a row: a file that is being written is empty for a moment
FINGERPRINT_CHARACTERS = 8

log = structlog.get_logger()


class Caller(NamedTuple):
    role: Role
    fingerprint: str | None

    @property
    def has_token(self) -> bool:
        return self.role in VARIABLE_BY_ROLE


class Tokens:
    """Only digests are kept. They cannot leak a token, and nor can the time that it takes to look one up."""

    def __init__(self, environment: Environment = os.environ) -> None:
        sources = (_Source(role, environment) for role in VARIABLE_BY_ROLE)
        self._sources = [source for source in sources if source.digests]
        self.required = bool(self._sources)
        if len(self._sources) > 1 and frozenset.intersection(*(source.digests for source in self._sources)):
            raise InvalidInput(f"{' and '.join(VARIABLE_BY_ROLE.values())} hold the same token: give each its own")

    def identify(self, authorization: str) -> Caller:
        """A token that a rotation has put in both files is read-only."""
        scheme, _, given = authorization.partition(" ")
        if scheme.lower() != "bearer" or not given.strip():
            return Caller("none", None)
        digest = _digest(given.strip())
        roles = (source.role for source in self._sources if digest in source.digests)
        return Caller(next(roles, "unknown"), digest[:FINGERPRINT_CHARACTERS])

    def reload(self) -> None:
        for source in self._sources:
            if source.path:
                source.reload()

    async def follow(self) -> None:
        """By name and content, since a mounted secret changes by the swap of a link, and keeps no useful times."""
        for source in self._sources:
            source.announce()
        while any(source.path for source in self._sources):
            await anyio.sleep(RELOAD_SECONDS)
            await anyio.to_thread.run_sync(self.reload, abandon_on_cancel=True)  # a mount can hang


class _Source:
    """The tokens of one role."""

    def __init__(self, role: Role, environment: Environment) -> None:
        self.role = role
        self._variable = VARIABLE_BY_ROLE[role]
        self._environment = environment
        self._file = environment.get(f"{self._variable}_FILE")
        self.digests = self._read()
        self.path = self._file if self._file and os.path.isfile(self._file) else None  # a pipe can be read only once
        self._bad_reads = 0
        self._problem = ""

    def announce(self) -> None:
        log.info("tokens in force", role=self.role, tokens=_fingerprints(self.digests))

    def reload(self) -> None:
        try:
            digests = self._read()
        except InvalidInput as error:
            self._go_without(str(error))
            return
        is_news = digests != self.digests or self._problem
        self.digests, self._bad_reads, self._problem = digests, 0, ""
        if is_news:
            self.announce()

    def _go_without(self, problem: str) -> None:
        """A file that is gone says nothing of its tokens. One that stays without any has withdrawn them."""
        if problem != self._problem:
            log.warning(
                "the token file cannot be used", cause=problem, role=self.role, kept=_fingerprints(self.digests)
            )
        self._problem = problem
        self._bad_reads = self._bad_reads + 1 if self.path and os.access(self.path, os.R_OK) else 0
        if self._bad_reads >= MAX_BAD_READS and self.digests:
            self.digests = frozenset()
            log.error("no token of this role is in force until the file is mended", cause=problem, role=self.role)

    def _read(self) -> frozenset[str]:
        name = f"{self._variable}_FILE" if self._file else self._variable
        text = (read_secret(self._variable, self._environment) or "").replace("\ufeff", "")
        try:
            tokens = [token for line in text.splitlines() if line and (token := read_token(line))]
        except InvalidInput:
            raise InvalidInput(f"{name}: may hold only visible ASCII characters, and one token a line") from None
        if self._file and not tokens:
            raise InvalidInput(f"{name}: the file is empty")
        return frozenset(map(_digest, tokens))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _fingerprints(digests: Iterable[str]) -> list[str]:
    return sorted(digest[:FINGERPRINT_CHARACTERS] for digest in digests)
