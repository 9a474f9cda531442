"""What a `subsched serve` process finds when it starts again, or when Kafka comes back."""

import time
from datetime import datetime

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from chaos.run import judge
from chaos.traffic import Traffic
from chaos.waiting import wait_for
from chaos.world import CONFIG, QUIET_SECONDS
from tests.commands import cluster, placement, subscription
from tests.end_to_end.deployment import EAGER_COMPACTION, flush, send

AS_JUDGED = CONFIG | {"preemptionGraceSeconds": 0.2}


def filled(topics):
    """Traffic that has made the fleet about full, and has been answered."""
    traffic = Traffic(topics.send, topics.decisions, "seed")
    for _ in range(10):
        for _ in range(100):
            traffic.step()
        topics.flush()
    topics.await_answers()
    return traffic


def await_probe(topics, traffic):
    key = traffic.probe()
    wait_for("a probe's decision", lambda: topics.decision(key))
    return key


def await_quiet(topics, traffic):
    def is_quiet():
        before = dict(topics.decisions())
        traffic.report_readiness()
        topics.await_answers()
        time.sleep(QUIET_SECONDS)
        return topics.decisions() == before

    topics.await_answers()
    wait_for("the fleet to go quiet", is_quiet)


def settle(topics, traffic):
    """Room is exact only once usage has been reported since the last change."""
    await_quiet(topics, traffic)
    traffic.clusters.renew()
    await_quiet(topics, traffic)


def assert_no_violation(topics, traffic):
    settle(topics, traffic)
    assert judge(topics)[1] == []


def generation(item, number):
    return item | {"metadata": item["metadata"] | {"generation": number}}


def test_after_kill_9_under_load_revisions_go_on_without_gap_or_repeat(deployment):
    instance, topics = deployment.start(**AS_JUDGED), deployment.topics()
    traffic = filled(topics)
    deployment.await_checkpoint(instance, topics)
    with traffic.flowing(300, troubles_per_second=0):
        await_probe(topics, traffic)
        instance.restart()
        await_probe(topics, traffic)
    assert len(instance.logged("loaded the checkpoint")) == 1
    assert_no_violation(topics, traffic)


def test_attempts_and_backoff_deadlines_come_back_from_redis(deployment):
    def queue_status():
        return instance.get("/api/v1/subscriptions/shop/huge").json()["queue"]

    instance = deployment.start(queue={"initialBackoffSeconds": 600, "maxBackoffSeconds": 6000})
    topics = deployment.topics()
    send(topics, cluster("shop/a", cpu=8))
    for number in (1, 2, 3):  # an update is tried at once, and keeps the count
        send(topics, generation(subscription("shop/huge", 10 + number), number))
    before, decisions = queue_status(), topics.read("decisions")
    assert (before["queue"], before["attempts"]) == ("backoff", 3)
    assert before["nextRetry"] == pytest.approx(decisions[-1].body["time"] + 4 * 600, abs=5)

    deployment.await_checkpoint(instance, topics)
    instance.restart()
    send(topics, cluster("other/a"))
    assert queue_status() == before
    assert topics.read("decisions") == decisions


def test_a_failover_timer_runs_on_while_the_service_is_down(deployment):
    def started_at():
        return datetime.fromisoformat(instance.logged("starting")[-1]["timestamp"]).timestamp()

    failover_seconds = 7
    instance, topics = deployment.start(failoverSeconds=failover_seconds), deployment.topics()
    send(topics, cluster("shop/a"), cluster("shop/b"), subscription("shop/web", 4))
    down = cluster("shop/a")
    down["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    due = time.time() + failover_seconds
    send(topics, down)
    deployment.await_checkpoint(instance, topics)
    instance.kill()
    assert [placement(record.body) for record in topics.read("decisions")] == [{"shop/a": 2, "shop/b": 2}]

    time.sleep(max(0, due - time.time() - 2))
    instance.start()
    [moved] = wait_for("the failover", lambda: [record.body for record in topics.read("decisions")[1:]])
    assert placement(moved) == {"shop/b": 4}
    assert due <= moved["time"] < started_at() + failover_seconds  # a timer that began anew would end later


def test_a_restart_with_redis_emptied_publishes_nothing_new(deployment, own_redis):
    instance, topics = deployment.start(**AS_JUDGED), deployment.topics()
    traffic = filled(topics)
    settle(topics, traffic)
    before, violations = judge(topics)
    assert violations == []
    instance.stop()
    flush(own_redis)
    instance.start()
    probe = await_probe(topics, traffic)
    topics.await_answers()
    after = topics.history()
    assert len(instance.logged("rebuilding from the topics")) == 2
    assert [record.key for record in after.decisions[len(before.decisions) :]] == [probe]
    assert after.dead_letters == before.dead_letters != []


def test_sigterm_under_load_commits_checkpoints_and_exits_0(deployment):
    instance, topics = deployment.start(**AS_JUDGED), deployment.topics()
    traffic = filled(topics)
    with traffic.flowing(300, troubles_per_second=0):
        await_probe(topics, traffic)
        instance.stop()
    assert instance.exit_status == 0
    assert deployment.checkpoint_covers(topics)

    instance.start()
    assert_no_violation(topics, traffic)
    assert len(instance.logged("loaded the checkpoint")) == 1


def test_a_rebuild_from_compacted_topics_gives_the_same_placements(deployment, own_redis):
    def listed():
        return {
            item["subscription"]: item["decision"] for item in instance.get("/api/v1/subscriptions").json()["items"]
        }

    def compacted():
        send(topics, subscription(f"roll/{time.monotonic_ns()}"))  # a segment is closed by a later write
        keys = [record.key for role in ("events", "decisions") for record in topics.read(role) if "shop" in record.key]
        return len(keys) == 2 + 2 * 4

    topics = deployment.topics()
    admin = AdminClient({"bootstrap.servers": deployment.kafka})
    wanted = [NewTopic(topics.name(role), 1, config=EAGER_COMPACTION) for role in ("events", "decisions")]
    for creating in admin.create_topics(wanted).values():
        creating.result()
    # A predecessor dies in a transaction. The service aborts that, and the cleaner later leaves an empty marker.
    predecessor = Producer({"bootstrap.servers": deployment.kafka, "transactional.id": topics.name("decisions")})
    predecessor.init_transactions()
    predecessor.begin_transaction()
    predecessor.produce(topics.name("decisions"), key="Subscription/shop/ghost", value=b"{}")
    predecessor.flush()

    instance = deployment.start()
    # Where these land depends on the order of events, which compaction forgets.
    send(topics, cluster("shop/a", cpu=30), subscription("shop/gone", 20), subscription("shop/old", 9))
    send(topics, cluster("shop/b", cpu=60), subscription("shop/packed", 2, "Binpack"), subscription("shop/huge", 500))
    for replicas in (7, 12, 5):
        send(topics, subscription("shop/web", replicas))
    topics.send("Subscription/shop/gone", None)
    wait_for("compaction", compacted)
    before, last_offset = listed(), topics.read("decisions")[-1].offset
    assert (placement(before["shop/old"]), before["shop/web"]["revision"]) == ({"shop/a": 9}, 3)

    instance.stop()
    flush(own_redis)
    instance.start()
    send(topics, cluster("other/a"))
    assert listed() == before
    assert topics.read("decisions")[-1].offset == last_offset

    # The rebuilt ledger has just the 74 cores left, and revisions go on from where they were.
    send(topics, subscription("shop/web", 100))
    grown = listed()["shop/web"]
    assert (sum(placement(grown).values()), grown["revision"]) == (5 + 74, 4)


def test_with_kafka_away_the_service_is_not_ready_and_resumes_by_itself(deployment, own_kafka):
    instance, topics = deployment.start(**AS_JUDGED), deployment.topics()
    traffic = filled(topics)
    with traffic.flowing(50, troubles_per_second=0):
        await_probe(topics, traffic)
        own_kafka.kill()
        try:
            wait_for("it to be not ready", lambda: instance.get("/readyz").status_code == 503)
            assert own_kafka.address in instance.get("/readyz").text
            assert instance.get("/healthz").status_code == 200
        finally:
            own_kafka.start()
        await_probe(topics, traffic)
    wait_for("it to be ready", lambda: instance.get("/readyz").status_code == 200)
    assert_no_violation(topics, traffic)
