"""Instances of a test's own, which it may crash, and their topics as another Kafka client sees them."""

import json
from contextlib import ExitStack, closing

from redis import Redis

from chaos.topics import Topics
from chaos.waiting import wait_for
from infra.instance import Instance
from tests.commands import SUBSCHED, Process, subsched

EAGER_COMPACTION = {
    "cleanup.policy": "compact",
    "segment.ms": 50,
    "delete.retention.ms": 1,
    "min.cleanable.dirty.ratio": 0,
}


class Deployment(ExitStack):
    def __init__(self, folder, kafka, redis, group):
        super().__init__()
        self.folder, self.kafka, self.redis, self.group = folder, kafka, redis, group
        self._instances = 0

    def start(self, fleets=None, **config):
        """One more instance, by default for the fleet that is named as the group is."""
        self._instances += 1
        config_file = self.folder / f"config-{self._instances}.json"
        config_file.write_text(json.dumps(config))
        folder, flags = self.folder / f"instance-{self._instances}", ["--config", str(config_file)]
        instance = Instance(folder, self.kafka, self.redis, fleets or [self.group], group=self.group, flags=flags)
        return self.enter_context(instance)

    def serve_until_it_stops(self):
        """What it printed."""
        flags = "--kafka", self.kafka, "--redis", self.redis, "--fleet", self.group, "--http", "off"
        with Process(*SUBSCHED, "serve", *flags, env={"SUBSCHED_KAFKA_GROUP": self.group}) as process:
            assert process.finish() == 1
        return "\n".join(process.seen)

    def topics(self, fleet=None):
        return self.enter_context(closing(Topics(self.kafka, fleet or self.group, self.group)))

    def checkpoint_covers(self, topics):
        """Whether Redis holds every answered event and every committed decision."""
        head = subsched("checkpoint", "show", "-o", "json", "--redis", self.redis, "--fleet", topics.fleet).json["head"]
        last_decision = topics.read("decisions")[-1]
        return head["events"]["0"] >= topics.answered() and head["decisions"]["0"] > last_decision.offset

    def await_checkpoint(self, instance, topics):
        wait_for("a first checkpoint", lambda: instance.logged("wrote the whole checkpoint"))
        wait_for("the checkpoint to catch up", lambda: self.checkpoint_covers(topics))


def flush(server):
    with Redis.from_url(server.url) as client:
        client.flushall()


def key_of(item):
    return "{kind}/{namespace}/{name}".format(**item, **item["metadata"])


def send(topics, *objects):
    for item in objects:
        topics.send(key_of(item), json.dumps(item).encode())
    topics.await_answers()
