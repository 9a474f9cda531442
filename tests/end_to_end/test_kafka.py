"""What needs the real topics and the real checkpoint."""

import signal
import sys
import time

import confluent_kafka

from tests.commands import EXAMPLES, PATIENCE_SECONDS, Process, cluster, placement, subsched, subscription, write_events


def eventually(read):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := read()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def test_confluent_kafka_produces_the_events_and_reads_the_decisions(service):
    with Process(sys.executable, EXAMPLES / "confluent_consumer.py") as consumer:
        with Process(sys.executable, EXAMPLES / "confluent_producer.py") as producer:
            assert producer.finish() == 0, producer.seen
        consumer.expect("Subscription/demo/cache Scheduled ['fleet/edge'] {'apps/v1/Deployment/demo/cache': [3]}")
        subsched("delete", "subscription", "demo/cache")
        consumer.expect("Subscription/demo/cache Deleted")
        consumer.expect("Subscription/demo/cache is gone")
        assert consumer.finish(signal.SIGINT) == 0


def test_a_bad_record_is_dead_lettered_listed_and_replayed(service, apply):
    def letters():
        return [letter for letter in subsched("dead-letters", "list", "-o", "json").json if letter["key"] == key]

    key = "Subscription/dead/web"
    good = apply(cluster("dead/a"), subscription("dead/web"))["dead/web"]
    producer = confluent_kafka.Producer({"bootstrap.servers": service["SUBSCHED_KAFKA"], "partitioner": "murmur2"})
    producer.produce(f"subsched.{service['SUBSCHED_FLEET']}.events", key=key, value=b"\xff\x1b[2J")
    assert producer.flush(PATIENCE_SECONDS) == 0

    [first] = eventually(letters)
    assert (first["value"], "UTF-8" in first["cause"]) == ("\\xff\x1b[2J", True)
    assert any(line.split()[:3:2] == [first["id"], key] for line in subsched("dead-letters", "list").out.splitlines())
    assert subsched("get", "dead/web", "-o", "json").json == good

    assert subsched("dead-letters", "replay", first["id"]).out == f"{first['id']} replayed\n"
    [second] = eventually(lambda: letters()[1:])
    assert (second["value"], second["offset"] > first["offset"]) == (first["value"], True)

    assert placement(apply(subscription("dead/web", 5))["dead/web"]) == {"dead/a": 5}
    assert "newer record" in subsched("dead-letters", "replay", second["id"], status=1).out
    assert subsched("dead-letters", "replay", "--all").err.startswith("Replayed 0 of")
    assert "replayed" in subsched("dead-letters", "replay", second["id"], "--force").out
    assert "no dead letter 9:9" in subsched("dead-letters", "replay", "9:9", status=1).err


def test_wait_tells_of_an_object_that_the_scheduler_refused(service, tmp_path):
    """Each of these is valid alone; together they are past the fleet's limit of resource names."""
    clusters = [cluster(f"limit/{name}") for name in "ab"]
    for item in clusters:
        item["status"]["allocatable"] |= {f"example.com/{item['metadata']['name']}{n}": 1 for n in range(70)}
    refused = subsched("apply", "-f", write_events(tmp_path / "a.jsonl", *clusters), "--wait", status=2)
    assert "the scheduler refused ManagedCluster/limit/" in refused.err


def test_wait_gives_up_when_no_scheduler_runs(kafka_address, fleet_name, tmp_path):
    events = write_events(tmp_path / "a.jsonl", subscription("shop/web"))
    flags = "--kafka", kafka_address, "--fleet", fleet_name, "--wait", "--timeout", 0.2
    assert "is one running" in subsched("apply", "-f", events, *flags, status=1).err


def test_a_typed_server_beats_kafka_from_the_environment(service, embedded_service, tmp_path):
    events = write_events(tmp_path / "a.jsonl", subscription("typed/web"))
    subsched("apply", "-f", events, "--wait", "--server", embedded_service["SUBSCHED_SERVER"], "--fleet", "default")
    subsched("get", "typed/web", status=1)


def test_a_checkpoint_is_shown_verified_exported_and_imported(apply, fleet_name, tmp_path):
    def exported_with_our_subscription():
        subsched("checkpoint", "export", backup)
        return "Subscription/kept/web" in backup.read_text()

    backup, elsewhere = tmp_path / "backup.jsonl", ("--fleet", fleet_name)
    apply(cluster("kept/a"), subscription("kept/web"))
    eventually(exported_with_our_subscription)
    assert "Entries:" in subsched("checkpoint", "show").out
    assert "whole" in subsched("checkpoint", "verify").out

    exported = backup.read_text()
    assert "no checkpoint" in subsched("checkpoint", "export", backup, *elsewhere, status=2).err
    assert backup.read_text() == exported
    subsched("checkpoint", "import", backup, *elsewhere)
    assert (
        sum(subsched("checkpoint", "show", "-o", "json", *elsewhere).json["entries"].values())
        == exported.count("\n") - 1
    )
    subsched("checkpoint", "import", backup, *elsewhere, status=2)
    subsched("checkpoint", "import", backup, "--overwrite", *elsewhere)
    subsched("checkpoint", "verify", *elsewhere, status=1)
