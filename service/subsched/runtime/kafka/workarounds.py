"""Every place where aiokafka is patched, or its private parts are used, with the reason.

Those for SASL are in `sessions`. The tests on a real broker cover each one.
Run them before moving the version pin.
"""

import asyncio
import logging
from io import BytesIO
from typing import Any

import aiokafka.client
import aiokafka.consumer.fetcher
import aiokafka.producer.sender
import anyio
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.producer.message_accumulator import MessageBatch
from aiokafka.producer.transaction_manager import TransactionManager
from aiokafka.protocol import types
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.memory_records import MemoryRecords

from subsched.runtime.kafka import sessions  # noqa: F401
from subsched.runtime.kafka.batches import Answer, Expansion

CLOSE_SECONDS = 2
CANCEL_AGAIN_SECONDS = 0.02

# A broker may create any topic that it is asked about, with defaults that delete old records. Not these.
never_auto_created: set[str] = set()


def _metadata_request(topics: list[str] | None) -> Any:
    return MetadataRequest(topics, allow_auto_topic_creation=never_auto_created.isdisjoint(topics or ()))


class _Fetched:
    """aiokafka's `MemoryRecords`, with the bytes that it hides."""

    def __init__(self, data: bytes | None) -> None:
        self.data = data or b""
        self.batches = MemoryRecords(self.data)
        self.has_next, self.size_in_bytes = self.batches.has_next, self.batches.size_in_bytes


def own_parser(expansion: Expansion) -> dict[str, object]:
    """The options that have a consumer parse with `batches`. The program's other consumers stay as they are."""
    return {"key_deserializer": expansion}


def _partition_records(place: Any, fetched: _Fetched, aborted: Any, start: int, for_keys: object, *rest: object) -> Any:
    if isinstance(for_keys, Expansion):
        return Answer(place.topic, fetched.data, aborted, start, for_keys)
    return PartitionRecords(place, fetched.batches, aborted, start, for_keys, *rest)


def _fail_batch(batch: Any, exception: Exception, fail: Any = MessageBatch.failure) -> None:
    """A batch that fails unsent or abandoned fails futures that nobody awaits, and asyncio would log a traceback."""
    fail(batch, exception)
    dismiss(batch.future)
    dismiss(batch._drain_waiter)


def _add_offsets(manager: Any, *arguments: object, add: Any = TransactionManager.add_offsets_to_txn) -> Any:
    """Likewise for offsets whose commit was abandoned."""
    added = add(manager, *arguments)
    added.add_done_callback(dismiss)
    return added


def _unless_lost(send: Any) -> Any:
    """A lost connection is noticed a turn of the loop later. uvloop answers a write meanwhile with a RuntimeError."""

    def checked(connection: Any, *arguments: object, **options: object) -> Any:
        if connection._writer is not None and connection._writer.is_closing():
            connection.close(reason=CloseReason.CONNECTION_BROKEN)  # so that `send` raises a connection error
        return send(connection, *arguments, **options)

    return checked


AIOKafkaConnection.send = _unless_lost(AIOKafkaConnection.send)
AIOKafkaConnection._send_sasl_token = _unless_lost(AIOKafkaConnection._send_sasl_token)
MessageBatch.failure = _fail_batch
TransactionManager.add_offsets_to_txn = _add_offsets
aiokafka.client.MetadataRequest = _metadata_request
aiokafka.consumer.fetcher.MemoryRecords = _Fetched
aiokafka.consumer.fetcher.PartitionRecords = _partition_records
# The wait when a transaction begins before the last one's markers are written. They take far less than its 20 ms.
aiokafka.producer.sender.BACKOFF_OVERRIDE = 0.001
# It logs every retry as an error, and at the debug level its SASL requests, password included.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


async def shut_down(user: Any) -> None:
    """End a client, producer or consumer at once, with whatever it has not yet sent.

    Their own `stop()` hangs while the broker is away, leaves tasks behind that commit when it returns, and can raise
    a stray CancelledError.
    """
    client = _client_of(user)
    user._closed = True
    with anyio.move_on_after(CLOSE_SECONDS, shield=True):
        while tasks := [task for task in asyncio.all_tasks() if _client_of(_owner_of(task)) is client]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=CANCEL_AGAIN_SECONDS)
        for connection in client._conns.values():
            if connection._writer is not None:
                connection._writer.transport.abort()
        await client.close()
    if (transactions := getattr(user, "_txn_manager", None)) and (outcome := transactions.wait_for_transaction_end()):
        dismiss(outcome)


def dismiss(future: asyncio.Future[Any]) -> None:
    """Keep asyncio from reporting a failure that was dealt with by another route."""
    if not future.cancel() and not future.cancelled():
        future.exception()


def _owner_of(task: asyncio.Task[Any]) -> object:
    """aiokafka keeps no list of its tasks, but each runs a method of an object that holds the client."""
    frame = getattr(task.get_coro(), "cr_frame", None)
    return frame.f_locals.get("self") if frame and frame.f_globals.get("__name__", "").startswith("aiokafka.") else None


def _client_of(owner: object) -> Any:
    return getattr(owner, "client", None) or getattr(owner, "_client", owner)


def seat_of(consumer: Any) -> tuple[int, str]:
    """A group member's generation and id. The id is empty until it has joined."""
    coordinator = consumer._coordinator
    return (coordinator.generation, coordinator.member_id) if coordinator else (-1, "")


class _Uuid:
    @staticmethod
    def encode(value: bytes) -> bytes:
        return value

    @staticmethod
    def decode(data: BytesIO) -> bytes:
        return data.read(16)


def _schema(**fields: object) -> Any:
    return types.Schema(*fields.items(), tagged_fields=())


_TEXT = types.CompactString("utf-8")
_INT16, _INT32, _FLAG, _ARRAY = types.Int16, types.Int32, types.Boolean, types.CompactArray
_NODES = _ARRAY(_INT32)
_PARTITION = _schema(error=_INT16, index=_INT32, leader=_INT32, epoch=_INT32, replicas=_NODES, isr=_NODES, off=_NODES)


class _MetadataResponseV10(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = _schema(
        throttle_ms=_INT32,
        brokers=_ARRAY(_schema(node=_INT32, host=_TEXT, port=_INT32, rack=_TEXT)),
        cluster_id=_TEXT,
        controller=_INT32,
        topics=_ARRAY(
            _schema(error=_INT16, name=_TEXT, id=_Uuid, internal=_FLAG, partitions=_ARRAY(_PARTITION), rights=_INT32)
        ),
        rights=_INT32,
    )


class _MetadataRequestV10(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 10, _MetadataResponseV10
    SCHEMA = _schema(topics=_ARRAY(_schema(id=_Uuid, name=_TEXT)), create=_FLAG, rights=_FLAG, topic_rights=_FLAG)


class TopicsRequest(Request[_MetadataRequestV10]):  # type: ignore[misc]
    """Metadata with this user's rights, and with topic ids, which tell a topic from an earlier one of its name.

    aiokafka's version has neither.
    """

    API_KEY = 3

    def __init__(self, topics: list[str]) -> None:
        self._topics = topics

    def build(self, version: type[_MetadataRequestV10]) -> _MetadataRequestV10:
        return version([(bytes(16), topic) for topic in self._topics], False, False, True)
