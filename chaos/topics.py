"""A fleet's topics, through a Kafka client that the service does not use."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from chaos.history import History, Json, Record
from chaos.waiting import PATIENCE_SECONDS, POLL_SECONDS, Failure, wait_for


class Topics:
    """They must exist, with one partition each. Sending goes on through a broker's restart."""

    def __init__(self, address: str, fleet: str, group: str) -> None:
        self.fleet = fleet
        self._group = f"{group}.{fleet}"
        # Outages are expected here, so the clients neither log them nor back off for long.
        self._settings = {"bootstrap.servers": address, "log_level": 0, "reconnect.backoff.max.ms": 200}
        self._producer = Producer({**self._settings, "enable.idempotence": True, "message.timeout.ms": 0})
        self._send_errors: list[KafkaError] = []
        self._sent_end = 0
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
        self._producer.produce(self.name("events"), key=key, value=value, on_delivery=self._delivered)
        self._producer.poll(0)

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
        [position] = self._follower.committed([TopicPartition(self.name("events"), 0)], PATIENCE_SECONDS)
        return position.offset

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
            return list(_until_end(consumer))

    def history(self) -> History:
        decisions, dead_letters = self.read("decisions"), self.read("dead-letters")
        return History(self.read("events"), decisions, dead_letters)  # last, to hold the cause of each decision

    def _open(self, role: str) -> Consumer:
        reading = {"isolation.level": "read_committed", "enable.partition.eof": True, "enable.auto.commit": False}
        consumer = Consumer({**self._settings, **reading, "group.id": self._group, "auto.offset.reset": "earliest"})
        consumer.assign([TopicPartition(self.name(role), 0, 0)])
        return consumer


def _until_end(consumer: Consumer) -> Iterator[Record]:
    while True:
        message = wait_for("the end of a topic", lambda: consumer.consume(1, POLL_SECONDS))[0]
        if (error := message.error()) is None:
            yield _record(message)
        elif error.code() == KafkaError._PARTITION_EOF:
            return
        else:
            raise KafkaException(error)


def _step_since(decision: Json) -> float | None:
    move = decision.get("move", {})
    return move["since"] if move.get("added") else None


def _record(message: Message) -> Record:
    key = (message.key() or b"").decode()
    return Record(message.offset() or 0, message.timestamp()[1] / 1000, key, message.value())
