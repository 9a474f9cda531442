"""A real broker that freezes or crashes: calls end, nothing is written later, and everything resumes."""

import asyncio
import signal

import anyio
import pytest
import uvloop
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.metadata import MetadataRequest

from subsched.runtime.kafka import writer as writer_module
from subsched.runtime.ports import LogError, Message, Topic
from subsched.runtime.settings import KafkaSettings
from tests.integration.helpers import PATIENCE_SECONDS, eventually, kafka_at, read_all

pytestmark = pytest.mark.anyio


async def test_a_commit_that_timed_out_does_not_finish_when_the_broker_wakes(own_kafka, fleet_name, monkeypatch):
    tasks_before = asyncio.all_tasks()
    async with kafka_at(own_kafka.address) as broker:
        log = broker.log(fleet_name)
        await log.prepare()
        try:
            async with log.writer() as writer, log.reader(Topic.EVENTS, {0: 0}):
                await writer.commit([("a", b"in time")], [], None)
                own_kafka.send_signal(signal.SIGSTOP)
                with monkeypatch.context() as patch, pytest.raises(LogError, match="no answer in time"):
                    patch.setattr(writer_module, "STEP_SECONDS", 0.5)
                    await writer.commit([("a", b"late")], [], None)
        finally:
            own_kafka.send_signal(signal.SIGCONT)

        async def read_as_the_next_writer():
            async with log.writer():
                return await read_all(log, Topic.DECISIONS)

        # A broker that has slept through its session lists no live broker for a moment.
        assert await eventually(read_as_the_next_writer, LogError) == [(b"a", b"in time")]
    assert not [task for task in asyncio.all_tasks() - tasks_before if "aiokafka" in repr(task)]


async def test_queries_fail_while_the_broker_is_down_and_all_resumes_after(own_kafka, fleet_name):
    async with kafka_at(own_kafka.address, SUBSCHED_KAFKA_GROUP=fleet_name) as broker:
        log = broker.log(fleet_name)
        info = await log.prepare()
        async with (
            broker.join([fleet_name], "one", lambda _: None) as membership,
            log.reader(Topic.EVENTS, {0: 0}) as reader,
        ):
            await eventually(lambda: membership.confirm(fleet_name))
            own_kafka.kill()
            try:
                with pytest.raises(LogError, match="connection refused"):
                    await log.end_offsets(Topic.EVENTS)
                assert not await membership.confirm(fleet_name)
                assert await reader.read(1, 0.1) == []
            finally:
                await anyio.to_thread.run_sync(own_kafka.start)

            await eventually(lambda: membership.confirm(fleet_name))
            assert await eventually(log.describe, LogError) == info
            async with log.producer() as producer:
                await producer.send([Message(b"a", b"after")])
            (fetched,) = await reader.read(1, PATIENCE_SECONDS)
            assert fetched.records[0].value == b"after"


def test_a_write_just_after_the_connection_was_lost_is_a_connection_error_on_uvloop(kafka_address):
    async def write_too_late(write):
        connection = await create_conn(*KafkaSettings.load(kafka_address).hosts[0])
        connection._writer.transport.abort()
        await asyncio.sleep(0)  # the transport has gone, and the task that reads from it has yet to hear
        with pytest.raises(KafkaConnectionError):
            await write(connection)

    uvloop.run(write_too_late(lambda connection: connection.send(MetadataRequest([]))))
    uvloop.run(write_too_late(lambda connection: connection._send_sasl_token(b"token")))
