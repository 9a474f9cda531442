"""The client commands, over Kafka and over HTTP alike."""

import json
import re
import signal
import socket
import sys
import time

import pytest
import yaml

from tests.cli.test_get import TEAM
from tests.cli.test_reading import FURTHER_KINDS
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


def test_wait_placed_fails_at_once_for_another_scheduler(apply, tmp_path):
    apply(cluster("alien/a"), subscription("alien/old"))
    theirs = (subscription(name, schedulerName="other") for name in ("alien/new", "alien/old"))
    path = write_events(tmp_path / "a.jsonl", *theirs, subscription("alien/db"))
    cause = "alien/new, alien/old: no profile of this scheduler serves the schedulerName 'other'\n"
    failed = subsched("apply", "-f", path, "--wait-placed", "--timeout", 3600, status=1)
    assert failed.err.endswith(f"error: {cause}") and "alien/db" in failed.out
    assert subsched("apply", "-f", path, "--wait").err.endswith(f"warning: {cause}")
    assert "its schedulerName is 'other'" in subsched("get", "alien/new", status=1).err


def test_wait_placed_fails_for_another_scheduler_with_no_service_to_ask(apply, service, tmp_path, monkeypatch):
    if "SUBSCHED_KAFKA" in service:
        monkeypatch.delenv("SUBSCHED_SERVER")
    versions = [subscription("unasked/old", schedulerName=name) for name in ("default", "other")]
    for generation, version in enumerate(versions, 1):
        version["metadata"]["generation"] = generation
    apply(cluster("unasked/a"), versions[0])
    for sent in versions[1], subscription("unasked/new", schedulerName="other"):
        path = write_events(tmp_path / "a.jsonl", sent)
        assert "schedulerName 'other'" in subsched("apply", "-f", path, "--wait-placed", status=1).err


def test_a_strict_apply_sends_nothing_and_a_namespace_holds_for_delete_too(apply, tmp_path):
    nameless = subscription("given/web") | {"metadata": {"name": "web"}}
    path = write_events(tmp_path / "a.jsonl", nameless, subscription("given/db", prority=1))
    refused = subsched("apply", "-f", path, "-n", "given", "--validate=strict", status=2)
    assert "did you mean priority?" in refused.err
    apply(cluster("given/a"))
    assert subsched("get", "-n", "given").out == ""
    assert "did you mean priority?" in subsched("apply", "-f", path, "-n", "given", "--wait-placed").err
    assert yaml.safe_load(subsched("get", "given/web", "-o", "yaml").out)["metadata"]["namespace"] == "given"
    subsched("delete", "-f", path, "-n", "given", "--wait")
    assert subsched("get", "-n", "given").out == ""


def test_jobs_autoscalers_rollouts_and_classes_are_applied_and_deleted(apply, tmp_path):
    apply(cluster("kinds/a", cpu=16))
    path = write_events(tmp_path / "a.jsonl", *FURTHER_KINDS)
    [decision] = subsched("apply", "-f", path, "-n", "kinds", "--wait-placed", "-o", "json").json
    assert decision["replicas"] == {"argoproj.io/v1alpha1/Rollout/kinds/web": [3], "batch/v1/Job/kinds/train": [2]}
    assert subsched("get", "priorityclass", "high", "-o", "json").json["value"] == 7
    assert subsched("delete", "pc", "high", "-n", "kinds", "--wait").out == "PriorityClass/high deleted\n"
    assert subsched("delete", "rollout", "kinds/web", "--wait").out == "Rollout/kinds/web deleted\n"
    assert subsched("delete", "-f", path, "-n", "kinds", "--wait").out.count(" deleted\n") == len(FURTHER_KINDS)
    for kind, name in (("job", "train"), ("hpa", "web"), ("rollout", "web")):
        assert "no object" in subsched("get", kind, name, "-n", "kinds", status=1).err


def test_delete_finds_a_cluster_by_its_bare_name_and_says_what_is_not_there(apply):
    apply(*map(cluster, ("bare/us-00", "bare/twin", "bare2/twin")), subscription("bare/nude"))
    assert subsched("delete", "cluster", "us-00", "--wait").out == "ManagedCluster/bare/us-00 deleted\n"
    again = subsched("delete", "cluster", "us-00", status=1)
    assert (again.out, again.err) == ("", "error: ManagedCluster/default/us-00 was not found\n")
    assert subsched("delete", "cluster", "us-00", "--ignore-not-found").err == ""
    assert subsched("delete", "cluster", "bare/us-00").err == "warning: ManagedCluster/bare/us-00 was not found\n"
    assert "bare/twin, bare2/twin" in subsched("delete", "cluster", "twin", status=2).err
    assert "did you mean bare/nude?" in subsched("delete", "sub", "nude", "--wait", status=1).err
    assert subsched("delete", "sub", "nude", "-n", "bare").out == "Subscription/bare/nude deleted\n"


def test_get_answers_as_it_does_for_the_same_files(apply, tmp_path, monkeypatch, service):
    path = write_events(tmp_path / "fleet.jsonl", *TEAM)
    subsched("apply", "-f", path, "--wait")
    questions = ["nodes -n team", "nodes -l gpu", "node big/n1", "clusters -l size=big,team=team", "quotas team"]
    questions += ["-l tier=web -n team", "team/web -o yaml", "quota team/limits", "--cluster big"]
    for question in map(str.split, questions):
        assert subsched("get", *question).out == subsched("get", *question, "-f", path).out != ""
    if "SUBSCHED_KAFKA" in service:
        expected = subsched("get", "--cluster", "big").out, subsched("get", "team/web").out
        with socket.socket() as nobody:
            nobody.bind(("127.0.0.1", 0))
            monkeypatch.setenv("SUBSCHED_SERVER", f"127.0.0.1:{nobody.getsockname()[1]}")
            assert (subsched("get", "--cluster", "big").out, subsched("get", "team/web").out) == expected
        monkeypatch.setenv("SUBSCHED_SERVER", service["SUBSCHED_SERVER"])
        monkeypatch.setenv("SUBSCHED_KAFKA", "127.0.0.1:none")  # so only the service can answer
        assert subsched("get", "team/web").out == expected[1]


def test_the_configuration_in_force_can_be_edited_and_tried(apply, tmp_path, monkeypatch):
    apply(cluster("conf/a"), subscription("conf/web", schedulerName="packed"))
    path, shown = tmp_path / "config.yaml", subsched("config")
    path.write_text(shown.out)
    assert yaml.safe_load(shown.out)["settleSeconds"] == 0.2
    assert subsched("config", path) == shown
    path.write_text("profiles: [{schedulerName: default}, {schedulerName: packed}]")
    placed = {one["subscription"]: one["after"] for one in subsched("what-if", "--config", path, "-o", "jsonl").records}
    assert placed["conf/web"] == {"conf/a": 2}
    assert "frozen" not in subsched("what-if", "--config", path).err
    path.write_text("profiles: [{schedulerName: packed}]")
    assert "lacks the profile 'default'" in subsched("what-if", "--config", path).err
    monkeypatch.setenv("SUBSCHED_CONFIG", str(path))  # as it is set for `serve`
    assert "give the changes" in subsched("what-if", status=2).err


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
