"""The client commands, over Kafka and over HTTP alike."""

import json
import re
import signal
import sys
import time

import pytest

from tests.commands import (
    EXAMPLES,
    SUBSCHED,
    Process,
    cluster,
    node,
    placement,
    subsched,
    subscription,
    write_events,
)

pytestmark = pytest.mark.parametrize("service", ["kafka_service", "embedded_service"], indirect=True)


def test_add_update_resend_and_delete(apply):
    with Process(*SUBSCHED, "watch", "-n", "life") as watch:
        watch.expect("SUBSCRIPTION")
        apply(cluster("life/a", cpu=4), cluster("life/b", cpu=8))
        added = apply(subscription("life/web", 3))["life/web"]
        assert (added["revision"], placement(added)) == (1, {"life/a": 1, "life/b": 2})
        updated = apply(subscription("life/web", 6))["life/web"]
        assert (updated["revision"], placement(updated)) == (2, {"life/a": 2, "life/b": 4})
        assert apply(subscription("life/web", 6))["life/web"] == updated
        assert subsched("get", "subscription", "life/web", "-o", "json").json == updated

        assert subsched("delete", "sub", "life/web", "--wait").out == "Subscription/life/web deleted\n"
        assert subsched("get", "-n", "life", "-o", "json").json == []
        assert "no decision" in subsched("get", "life/web", status=1).err

        watch.expect("Deleted")
        assert watch.finish(signal.SIGINT) == 0
    shown = [line.split()[1:4] for line in watch.seen[1:]]
    assert shown == [["1", "life/web", "Scheduled"], ["2", "life/web", "Scheduled"], ["3", "life/web", "Deleted"]]


def test_wait_placed_fails_until_there_is_room(apply):
    waiting = apply(subscription("room/web"), flags=("--wait-placed", "--timeout", 1.5), status=1)
    assert waiting["room/web"]["reason"] == "NoMatchingCluster"
    assert subsched("get", "-n", "room", "--phase", "Unschedulable").out.splitlines()[1].startswith("room/web")
    assert subsched("get", "-n", "room", "--phase", "Scheduled").out == ""
    placed = apply(cluster("room/a"), subscription("room/web"), flags=("--wait-placed",))
    assert placement(placed["room/web"]) == {"room/a": 2}


def test_files_are_sent_whole_or_not_at_all_and_can_be_deleted(apply, tmp_path):
    good = write_events(tmp_path / "good.jsonl", cluster("whole/a"), subscription("whole/web"))
    bad = write_events(tmp_path / "bad.jsonl", subscription("whole/db", -1))
    assert "bad.jsonl" in subsched("apply", "-f", good, "-f", bad, status=2).err
    assert apply(subscription("whole/probe"))["whole/probe"]["reason"] == "NoMatchingCluster"
    assert subsched("apply", "-f", good).out == "ManagedCluster/whole/a applied\nSubscription/whole/web applied\n"
    subsched("delete", "-f", good, "--wait")
    assert [decision["subscription"] for decision in subsched("get", "-n", "whole", "-o", "json").json] == [
        "whole/probe"
    ]


def test_a_pipe_is_sent_as_it_comes_and_survives_a_bad_object(apply):
    apply(cluster("fleet/paris", region="eu", tier="general"))
    with Process(*SUBSCHED, "apply", "-f", "-", "--wait") as pipe:
        pipe.write(json.dumps(subscription("pipe/bad", -1)) + "\n")
        pipe.expect("error: standard input: document 1")
        pipe.write((EXAMPLES / "kubectl-watch.json").read_text())
        pipe.expect("Subscription/media/preview deleted")
        pipe.popen.stdin.close()
        assert pipe.expect("Scheduled").split() == ["media/thumbnails", "Scheduled", "4", "fleet/paris=4"]
        assert pipe.finish() == 2
    assert subsched("get", "media/thumbnails", "-o", "json").json["observedGeneration"] == 2


def test_ctrl_c_ends_a_pipe_that_is_still_open(service):
    with Process(*SUBSCHED, "apply", "-f", "-") as pipe:
        pipe.write(json.dumps(cluster("open/a")) + "\n")
        pipe.expect("applied")
        time.sleep(0.3)  # nothing shows when it is back to waiting for input, which is the state to interrupt
        assert pipe.finish(signal.SIGINT) == 130
    assert pipe.seen == ["ManagedCluster/open/a applied"]


def test_clusters_explain_and_what_if(apply):
    apply(cluster("ask/a", cpu=4), cluster("ask/b", cpu=8))
    before = apply(subscription("ask/web", 6))["ask/web"]
    rows = [line.split()[:5] for line in subsched("get", "clusters", "-n", "ask").out.splitlines()[1:]]
    assert rows == [["ask/a", "yes", "2", "50%", "cpu=2,"], ["ask/b", "yes", "4", "50%", "cpu=4,"]]
    assert subsched("get", "cluster", "ask/b", "-o", "json").json["replicas"] == 4
    assert "ask/a=2, ask/b=4" in subsched("explain", "ask/web").out
    assert "ask/none" in subsched("explain", "ask/none", status=1).err
    [moved] = subsched("what-if", "--drain", "ask/a", "-o", "jsonl").records
    assert (moved["change"], moved["after"]) == ("Moved", {"ask/b": 6})
    assert subsched("get", "ask/web", "-o", "json").json == before


def test_an_agent_rejects_and_the_subscription_backs_off_and_lands_elsewhere(apply, tmp_path):
    """The scheduler prefers edge/a, which has less room than it believes."""
    apply(cluster("edge/a", size="big"), cluster("edge/b"))
    preferred = [{"weight": 10, "preference": {"matchLabels": {"size": "big"}}}]
    dividing = {"type": "Dynamic", "dynamicDividing": {"strategy": "Binpack", "preferredClusters": preferred}}
    nodes = write_events(tmp_path / "nodes.jsonl", node("edge/a", "n1", cpu=2))
    command = (*SUBSCHED, "agent", "--cluster", "edge/a", "--nodes", nodes, "--state", tmp_path / "agent.db")
    with Process(*command) as agent, Process(*SUBSCHED, "watch", "edge/large", "-o", "jsonl") as watch:
        apply(subscription("edge/small", 1, dividingScheduling=dividing))
        agent.expect("Accepted", "edge/small")
        agent.finish(signal.SIGTERM)
        assert agent.popen.returncode == 0
        apply(subscription("edge/large", 4, dividingScheduling=dividing))
        first = json.loads(watch.expect("edge/large"))
        write_events(nodes, node("edge/a", "n1", cpu=2, unschedulable=True))
        with Process(*command) as restarted:
            assert "edge/large" in restarted.expect("Rejected")
            rejected, landed = (json.loads(watch.expect("edge/large")) for _ in range(2))
    assert [placement(decision) for decision in (first, rejected, landed)] == [{"edge/a": 4}, {}, {"edge/b": 4}]
    assert rejected["reason"] == "Rejected"
    assert landed["time"] - rejected["time"] > 0.9
    assert subsched("get", "edge/small", "-o", "json").json["revision"] == 1


def test_the_python_producer(service):
    with Process(sys.executable, EXAMPLES / "producer.py") as producer:
        assert producer.finish() == 0, producer.seen
    assert producer.seen == [f"Scheduled ['fleet/sandbox'] {{'apps/v1/Deployment/demo/hello': [{n}]}}" for n in (2, 5)]


def test_history_tells_what_went_where(apply):
    def told(*flags):
        return [
            (each["subscription"], each["cause"]["what"]) for each in subsched("history", "-o", "json", *flags).json
        ]

    apply(cluster("past/a", cpu=4), cluster("past/b", cpu=8))
    for name, replicas in (("past/web", 3), ("past/web", 6), ("past/db", 1)):
        apply(subscription(name, replicas))
    subsched("delete", "sub", "past/web", "--wait")
    rows = [line.split(None, 5)[1:] for line in subsched("history", "past/web", "--since", "1h30m").out.splitlines()]
    assert rows[1:] == [
        ["past/web", "1", "Scheduled", "Created", "past/a=0->1, past/b=0->2"],
        ["past/web", "2", "Scheduled", "Updated", "past/a=1->2, past/b=2->4"],
        ["past/web", "3", "Deleted", "Deleted", "past/a=2->0, past/b=4->0"],
    ]
    everything = [("past/web", "Created"), ("past/web", "Updated"), ("past/db", "Created"), ("past/web", "Deleted")]
    assert told("-n", "past") == everything
    assert told("db", "-n", "past") == everything[2:3]
    assert told("past/web", "--cluster", "past/a", "--since", "1960-01-01") == told("past/web")
    assert told("task/past/web") == told("--cluster", "past/c") == told("-n", "past", "--since", "2999-01-01") == []

    mark = re.search(r"--after (\d+)", subsched("history", "-n", "past", "--limit", 3).err)[1]
    assert told("-n", "past", "--after", mark) == everything[:1]
    assert "--since" in subsched("history", "--since", "yesterday", status=2).err
