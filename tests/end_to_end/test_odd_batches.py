"""A running service, and batches that a broker accepts although no well-behaved producer makes them."""

import json

import anyio

from tests.batches import batch, bomb, produce, record
from tests.commands import cluster, subsched, subscription
from tests.integration.helpers import kafka_at


def test_odd_records_are_scheduled_and_an_unreadable_batch_is_one_dead_letter(service, apply):
    def event(name, **oddity):
        return record(f"Subscription/{name}".encode(), json.dumps(subscription(name)).encode(), **oddity)

    async def send():
        latin = batch(event("odd/latin", headers=[("größe".encode("latin-1"), b"1")]))
        timeless = batch(event("odd/timeless"), timestamp=-1)
        async with kafka_at(service["SUBSCHED_KAFKA"]) as broker:
            await produce(broker, f"subsched.{service['SUBSCHED_FLEET']}.events", latin, bomb(), timeless)

    apply(cluster("odd/a"))
    anyio.run(send)
    apply(subscription("odd/plain"))
    phases = {one["subscription"]: one["phase"] for one in subsched("get", "-n", "odd", "-o", "json").json}
    assert phases == dict.fromkeys(["odd/latin", "odd/plain", "odd/timeless"], "Scheduled")
    [letter] = [one for one in subsched("dead-letters", "list", "-o", "json").json if "expands" in one["cause"]]
    assert "holds nothing to send" in subsched("dead-letters", "replay", letter["id"], status=1).out
