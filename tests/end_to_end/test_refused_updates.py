"""An update that another producer sent, and the service refused."""

import json
import re

import confluent_kafka

from tests.commands import PATIENCE_SECONDS, cluster, subsched, subscription
from tests.end_to_end.test_kafka import eventually


def test_explain_and_get_say_that_the_latest_update_was_refused(apply, service):
    apply(cluster("spurned/a"), subscription("spurned/web"))
    bad = subscription("spurned/web", priority="high")
    producer = confluent_kafka.Producer({"bootstrap.servers": service["SUBSCHED_KAFKA"], "partitioner": "murmur2"})
    producer.produce(f"subsched.{service['SUBSCHED_FLEET']}.events", json.dumps(bad), "Subscription/spurned/web")
    assert producer.flush(PATIENCE_SECONDS) == 0
    eventually(lambda: re.search(r"Refused: .*spurned/web.*spec\.priority", subsched("explain", "spurned/web").out))
    held = subsched("get", "spurned/web", "-o", "yaml")
    assert "priority" not in held.out and "spec.priority" in held.err
