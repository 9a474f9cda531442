"""What operators do to the topics and to Redis by accident, on real servers."""

import json
import signal
import time
from contextlib import closing

import pytest
from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from chaos.topics import Topics
from chaos.waiting import wait_for
from tests.commands import cluster, placement, subscription
from tests.end_to_end.deployment import EAGER_COMPACTION, Deployment, flush, key_of, send

WEB = {"web": (2, {"shop/a": 4})}


@pytest.fixture
def admin(own_kafka):
    return AdminClient({"bootstrap.servers": own_kafka.address})


def create(admin, name, config=EAGER_COMPACTION):
    def attempt():
        try:
            return admin.create_topics([NewTopic(name, 1, config=config)])[name].result() or True
        except KafkaException as error:  # its predecessor is still being deleted
            assert "TOPIC_ALREADY_EXISTS" in str(error)

    wait_for(f"the topic {name}", attempt)


def make_anew(admin, name):
    admin.delete_topics([name])[name].result()
    create(admin, name, {"cleanup.policy": "compact"})


def fill(topics):
    """Placed anew, it would go to b."""
    send(topics, cluster("shop/a"), subscription("shop/web", 3))
    send(topics, subscription("shop/web", 4))
    send(topics, cluster("shop/b", cpu=1000))


def placed(topics):
    last = {record.key.rpartition("/")[2]: record.body for record in topics.read("decisions") if "shop" in record.key}
    return {name: (body["revision"], placement(body)) for name, body in last.items() if body}


def rebuild(instance, redis):
    instance.stop()
    flush(redis)
    instance.start()
    wait_for("it to lead", instance.leads)


def test_a_deleted_decisions_topic_is_filled_from_the_checkpoint_or_stops_the_fleet(deployment, admin, own_redis):
    instance, topics = deployment.start(), deployment.topics()
    fill(topics)
    deployment.await_checkpoint(instance, topics)
    instance.stop()
    name = topics.name("decisions")
    admin.delete_topics([name])[name].result()
    instance.start()
    send(topics, subscription("other/probe"))
    assert placed(topics) == WEB

    instance.stop()
    make_anew(admin, name)
    flush(own_redis)
    refused = deployment.serve_until_it_stops()
    assert "the decisions topic was made anew" in refused and "--accept-gap" in refused
    assert placed(topics) == {}


def test_topics_that_are_made_anew_under_a_leader_are_mended_from_what_it_holds(deployment, admin, own_redis):
    instance, first = deployment.start(), deployment.topics()
    fill(first)
    expected = dict(WEB)
    for number, (role, is_paused) in enumerate([("events", True), ("decisions", False), ("events", False)]):
        if is_paused:
            instance.send_signal(signal.SIGSTOP)
        make_anew(admin, first.name(role))
        with closing(Topics(deployment.kafka, first.fleet, deployment.group)) as topics:
            later = [subscription(f"shop/s{number}-{index}", 1) for index in range(20)]  # past the leader's offset
            for item in later:
                topics.send(key_of(item), json.dumps(item).encode())
            topics.flush()
            instance.send_signal(signal.SIGCONT)
            expected |= {item["metadata"]["name"]: (1, {"shop/b": 1}) for item in later}
            wait_for("every decision", lambda: placed(topics) == expected)  # noqa: B023
            wait_for("every object", lambda: len({one.key for one in topics.read("events")}) == len(expected) + 2)  # noqa: B023
    rebuild(instance, own_redis)
    send(topics := deployment.topics(), subscription("other/probe"))
    assert (placed(topics), instance.logged("orphaned decisions keep their placement")) == (expected, [])


def test_compaction_keeps_the_last_good_version_and_nothing_of_what_is_deleted(deployment, admin, own_redis):
    def is_compacted():
        send(topics, cluster("roll/a"))  # a segment is closed by a later write
        return sorted(record.key for record in topics.read("events") if "shop" in record.key) == sorted(live)

    topics = deployment.topics()
    create(admin, topics.name("events"), EAGER_COMPACTION | {"min.compaction.lag.ms": 2000})
    instance = deployment.start()
    fill(topics)
    live = [key_of(item) for item in (cluster("shop/a"), cluster("shop/b"), subscription("shop/web"))]
    gone = subscription("shop/gone")
    gone["metadata"]["uid"] = "u"
    send(topics, gone)
    topics.send(key_of(gone), json.dumps({"type": "DELETED", "object": gone}).encode())
    send(topics, cluster("shop/a", cpu="many"))
    wait_for("compaction", is_compacted)
    rebuild(instance, own_redis)
    assert instance.get("/api/v1/clusters/shop/a").json()["ready"]
    assert (placed(topics), len(topics.read("dead-letters"))) == (WEB, 1)


def test_the_newest_version_wins_after_partitions_are_added(deployment, admin, own_redis):
    def listed():
        items = instance.get("/api/v1/subscriptions").json()["items"]
        return {item["subscription"]: (item["decision"] or {}).get("revision") for item in items}

    def is_compacted():
        for partition in range(3):
            producer.produce(events, key="roll", value=b'{"type": "BOOKMARK"}', partition=partition)
        producer.flush()
        return not any("gone" in record.key for record in topics.read("events"))

    topics = deployment.topics()
    create(admin, events := topics.name("events"))
    instance = deployment.start()
    kept, gone = subscription("shop/kept", 1), subscription("shop/gone", 1)
    send(topics, cluster("shop/a"), kept, gone)
    admin.create_partitions([NewPartitions(events, 3)])[events].result()
    producer = Producer({"bootstrap.servers": deployment.kafka})
    wait_for("the partitions", lambda: len(producer.list_topics(events).topics[events].partitions) == 3)
    time.sleep(0.002)  # timestamps count milliseconds
    producer.produce(events, key=key_of(kept), value=json.dumps(subscription("shop/kept", 5)).encode(), partition=1)
    producer.produce(events, key=key_of(gone), value=None, partition=2)
    producer.flush()
    wait_for("the update and the delete", lambda: listed() == {"shop/kept": 2})
    wait_for("compaction of the first partition", is_compacted)
    rebuild(instance, own_redis)
    assert listed() == {"shop/kept": 2}
    assert placed(topics) == {"kept": (2, {"shop/a": 5})}


def test_a_second_deployment_on_the_same_redis_keys_says_so(deployment, kafka_address, tmp_path):
    owner, topics = deployment.start(), deployment.topics()
    send(topics, cluster("shop/a"))
    wait_for("a first checkpoint", lambda: owner.logged("wrote the whole checkpoint"))
    (tmp_path / "second").mkdir()
    with Deployment(tmp_path / "second", kafka_address, deployment.redis, deployment.group) as second:
        intruder = second.start()

        def error():
            send(topics, cluster("shop/a"))
            return intruder.logged("the checkpoint store is shared; scheduling goes on")

        assert "SUBSCHED_REDIS_PREFIX" in wait_for("an error", error)[0]["cause"]
        assert not intruder.logged("wrote the whole checkpoint")
    assert len(owner.logged("wrote the whole checkpoint")) == 1
