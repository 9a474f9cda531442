"""One fleet's checkpoint as a `ports.CheckpointStore`. `scripts` has the layout."""

import secrets
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import anyio
import anyio.lowlevel
import msgspec
from redis.asyncio import Redis
from redis.exceptions import AuthenticationError, OutOfMemoryError, RedisError

from subsched.runtime.ports import Changes, CheckpointConflict, CheckpointDamaged, Entries, Head, StoreBusy, StoreError
from subsched.runtime.redis import scripts
from subsched.runtime.settings import RedisSettings, check_name

CALL_SECONDS = 3
SLOWEST_BYTES_PER_SECOND = 5_000_000  # a large write gets longer
CLEAN_UP_SECONDS = 0.5
HOLD_MS = 3000
STAGED_LIFETIME_MS = 60_000
CHUNK_ENTRIES = 1000  # Lua's `unpack` fails at 8,000 values
CHUNK_BYTES = 4 << 20

_ERROR_BY_REFUSAL = {
    "CONFLICT": CheckpointConflict,
    "DAMAGED": CheckpointDamaged,
    "LOADING-HOLD": StoreBusy,
    "INCOMPLETE": StoreError,
}


class RedisStore:
    def __init__(self, client: Redis, settings: RedisSettings, fleet: str) -> None:
        self._client: Any = client
        self._address = settings.address
        self._base = f"{settings.key_prefix}:{{{check_name('a fleet', fleet)}}}:"

    async def version(self) -> str | None:
        version: bytes | None = await self._run(scripts.VERSION)
        return None if version is None else version.decode(errors="surrogateescape")

    async def head(self) -> Head | None:
        head = await self._run(scripts.HEAD)
        try:
            return None if head is None else msgspec.json.decode(head, type=Head)
        except (ValueError, RecursionError) as error:
            raise CheckpointDamaged(f"its head cannot be read: {error}") from error

    async def sizes(self) -> dict[str, int]:
        return {section.decode(errors="replace"): size for section, size in await self._run(scripts.SIZES) if size}

    async def load(self, version: str, sections: Sequence[str]) -> AsyncGenerator[tuple[str, Entries], None]:
        token = secrets.token_hex(8)
        try:
            for section in sections:
                hold = (scripts.HOLD, version, token, HOLD_MS, section)
                size = await self._run(*hold)
                seen: set[str] = set()
                cursor = None if size else 0
                while cursor != 0:
                    cursor, entries = await self._scan(section, cursor or 0)
                    await self._run(*hold)  # versions are never used twice, so the scan saw this one
                    for key in seen.intersection(entries):  # a scan may repeat itself
                        del entries[key]
                    seen.update(entries)
                    if entries:
                        yield section, entries
                if len(seen) != size:
                    raise CheckpointDamaged(f"the section {section} gave {len(seen)} entries, not {size}")
        finally:
            await self._clean_up("ZREM", f"{self._base}loads", token)

    async def write(self, expected: str, head: Head, changes: Changes) -> None:
        arguments: list[str | bytes | memoryview] = []
        for section, changed in changes.items():
            for chunk in _chunks(changed.items()):
                for command, strings in chunk.items():
                    if strings:
                        arguments += command, section, *_pack(strings)
                await anyio.lowlevel.checkpoint()
        await self._run(scripts.WRITE, expected, head.version, msgspec.json.encode(head), *arguments)

    async def replace(self, expected: str | None, head: Head, sections: Mapping[str, Entries]) -> None:
        staged = f"staged:{secrets.token_hex(8)}:"
        try:
            for section, entries in sections.items():
                for chunk in _chunks(entries.items()):
                    await self._run(
                        scripts.STAGE, staged, STAGED_LIFETIME_MS, section, *_pack(chunk["HSET"]), *sections
                    )
            sizes = [field for section, entries in sections.items() for field in (section, len(entries))]
            before = (expected or "").encode(errors="surrogateescape")
            await self._run(scripts.SWAP, staged, before, head.version, msgspec.json.encode(head), *sizes)
        except BaseException:
            await self._clean_up("UNLINK", *(f"{self._base}{staged}{section}" for section in sections))
            raise

    async def _scan(self, section: str, cursor: int) -> tuple[int, dict[str, bytes]]:
        with self._deadline(CALL_SECONDS):
            cursor, found = await self._client.hscan(f"{self._base}section:{section}", cursor, count=CHUNK_ENTRIES)
        try:
            return cursor, {key.decode(): value for key, value in found.items()}
        except UnicodeDecodeError as error:
            raise CheckpointDamaged(f"a key in the section {section} is not text") from error

    async def _run(self, script: str, *arguments: str | bytes | memoryview | int) -> Any:
        size = sum(len(argument) for argument in arguments if isinstance(argument, bytes | memoryview))
        with self._deadline(CALL_SECONDS + size / SLOWEST_BYTES_PER_SECOND):
            # Not EVALSHA: after every restart or failover it would send the arguments twice, which dwarf the script.
            return await self._client.eval(script, 1, f"{self._base}meta", *arguments)

    async def _clean_up(self, *command: str) -> None:
        """Remove what would soon expire anyway."""
        with anyio.move_on_after(CLEAN_UP_SECONDS, shield=True), suppress(RedisError, OSError):
            await self._client.execute_command(*command)

    @contextmanager
    def _deadline(self, seconds: float) -> Iterator[None]:
        """Bound a call to redis-py, and turn its errors into the port's."""
        try:
            with anyio.fail_after(seconds):
                yield
        except (RedisError, OSError) as error:
            reply = " ".join(str(error).split()).partition(" script: ")[0]
            word, _, rest = reply.partition(" ")
            if word in _ERROR_BY_REFUSAL:
                raise _ERROR_BY_REFUSAL[word](rest) from None
            raise StoreError(f"Redis at {self._address}: {_explain(error, reply)}") from error


def _explain(error: Exception, reply: str) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error.__context__, ConnectionRefusedError):
        return "connection refused"
    if isinstance(error, OutOfMemoryError):
        return "it is full (maxmemory)"
    if "AuthenticationError" in reply:  # as Sentinel's client reports it
        return "wrong or missing user name or password for Sentinel"
    if isinstance(error, AuthenticationError):
        return "wrong or missing user name or password"
    return reply


def _chunks(entries: Iterable[tuple[str, bytes | None]]) -> Iterator[dict[str, list[bytes]]]:
    """The arguments of HSET and HDEL, a bounded number at a time."""
    puts: list[bytes] = []
    deletes: list[bytes] = []
    count = size = 0
    for key, value in entries:
        if value is None:
            deletes.append(key.encode())
        else:
            puts += key.encode(), value
            size += len(value)
        count += 1
        if count == CHUNK_ENTRIES or size >= CHUNK_BYTES:
            yield {"HSET": puts, "HDEL": deletes}
            puts, deletes, count, size = [], [], 0, 0
    if count:
        yield {"HSET": puts, "HDEL": deletes}


def _pack(strings: list[bytes]) -> tuple[bytes, memoryview]:
    """redis-py sends a view as it is, and would copy bytes several times."""
    return msgspec.msgpack.encode(list(map(len, strings))), memoryview(b"".join(strings))
