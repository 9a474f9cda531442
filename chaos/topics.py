"""A fleet's topics, through a Kafka client that the service does not use."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from chaos.history import History, Json, Record
from chaos.raw_records import Header, append
from chaos.waiting import PATIENCE_SECONDS, POLL_SECONDS, Failure, wait_for

# Outages are expected here, so the clients neither log them, nor back off or wait for a silent broker for long.
THROUGH_OUTAGES = {
    "log_level": 0,
    "reconnect.backoff.max.ms": 200,
    "retry.backoff.max.ms": 200,
    "socket.timeout.ms": 3000,
    "socket.connection.setup.timeout.ms": 2000,
    "topic.metadata.refresh.interval.ms": 2000,
}
ASK_SECONDS = 3
SENDER = {"sender": b"chaos"}  # leaders write to the events topic too, and set no header


class Topics:
    """They must exist, with one partition each. Sending goes on through a broker's restart."""

    def __init__(self, address: str, fleet: str, group: str) -> None:
        self.fleet = fleet
        self.group = f"{group}.{fleet}"
        self._settings = {"bootstrap.servers": address, **THROUGH_OUTAGES}
        self._producer = Producer({**self._settings, "enable.idempotence": True, "message.timeout.ms": 0})
        self._send_errors: list[KafkaError] = []
        self._sent_end = 0
        self._raw_keys: set[bytes] = set()
        self._follower = self._open("decisions")
        self._following = threading.Lock()  # the traffic has a thread of its own
        self._decision_by_key: dict[str, Json] = {}
        self._arrived: Counter[str] = Counter()

    def close(self) -> None:
        self._follower.close()
        self._producer.purge()

    def name(self, role: str) -> str:
        return f"subsched.{self.fleet}.{role}"

    def send(self, key: str, value: bytes | None) -> None:
        self._producer.produce(
            self.name("events"), key=key, value=value, headers=dict(SENDER), on_delivery=self._delivered
        )
        self._producer.poll(0)

    def send_raw(self, key: bytes, value: bytes, headers: Sequence[Header]) -> None:
        """For bytes that a client library would refuse. It may arrive twice, or out of turn."""

        def attempt() -> bool:
            try:
                cluster = self._producer.list_topics(topic, ASK_SECONDS)
            except KafkaException:
                return False
            leader = cluster.brokers.get(cluster.topics[topic].partitions[0].leader)
            return leader is not None and append((leader.host, leader.port), topic, key, value, headers)

        topic = self.name("events")
        self._raw_keys.add(key)
        wait_for(f"{self.fleet}: the broker to take a raw record", attempt)

    def _delivered(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self._send_errors.append(error)
        self._sent_end = max(self._sent_end, (message.offset() or 0) + 1)

    def flush(self) -> int:
        """The offset after the last event sent, once the broker has them all."""
        if self._producer.flush(PATIENCE_SECONDS) or self._send_errors:
            raise Failure(f"{self.fleet}: the broker did not take every event: {self._send_errors[:1]}")
        return self._sent_end

    def answered(self) -> int:
        """The offset in the events topic below which the service says that all is decided."""

        def ask() -> list[TopicPartition] | None:
            try:
                return self._follower.committed([TopicPartition(self.name("events"), 0)], ASK_SECONDS)
            except KafkaException:  # as while the coordinator moves
                return None

        return wait_for(f"the offsets of {self.group}", ask)[0].offset

    def await_answers(self) -> None:
        end = self.flush()
        wait_for(f"{self.fleet}: answers up to offset {end}", lambda: self.answered() >= end)

    def decisions(self) -> Mapping[str, Json]:
        """The last one that has arrived for each key. It is empty after a tombstone."""
        with self._following:
            for message in self._follower.consume(100_000, 0):
                if not message.error():
                    record = _record(message)
                    old, new = (_step_since(one) for one in (self._decision_by_key.get(record.key, {}), record.body))
                    self._arrived.update(decisions=1, starts=new not in (None, old), ends=old not in (None, new))
                    self._decision_by_key[record.key] = record.body
        return self._decision_by_key

    def decision(self, key: str) -> Json:
        return self.decisions().get(key, {})

    def count(self, what: str) -> int:
        """How many "decisions" have arrived, or how many "starts" or "ends" of steps."""
        self.decisions()
        return self._arrived[what]

    def read(self, role: str) -> list[Record]:
        with closing(self._open(role)) as consumer:
            return list(map(_record, _until_end(consumer)))

    def history(self) -> History:
        decisions, dead_letters = self.read("decisions"), self.read("dead-letters")
        sent, own = list[Record](), list[Record]()
        with closing(self._open("events")) as consumer:  # last, to hold the cause of each decision
            for message in _until_end(consumer):
                # The client breaks if it is asked for a header whose name is not UTF-8.
                (sent if message.key() in self._raw_keys or message.headers() else own).append(_record(message))
        return History(sent, decisions, dead_letters, own)

    def _open(self, role: str) -> Consumer:
        reading = {"isolation.level": "read_committed", "enable.partition.eof": True, "enable.auto.commit": False}
        consumer = Consumer({**self._settings, **reading, "group.id": self.group, "auto.offset.reset": "earliest"})
        consumer.assign([TopicPartition(self.name(role), 0, 0)])
        return consumer


def _until_end(consumer: Consumer) -> Iterator[Message]:
    while True:
        at_hand = consumer.consume(10_000, 0)
        for message in at_hand or wait_for("the end of a topic", lambda: consumer.consume(1, POLL_SECONDS)):
            if (error := message.error()) is None:
                yield message
            elif error.code() == KafkaError._PARTITION_EOF:
                return
            else:
                raise KafkaException(error)


def _step_since(decision: Json) -> float | None:
    move = decision.get("move", {})
    return move["since"] if move.get("added") else None


def _record(message: Message) -> Record:
    key = (message.key() or b"").decode(errors="backslashreplace")
    return Record(message.offset() or 0, message.timestamp()[1] / 1000, key, message.value())
