"""The commands that work on files."""

import pytest

from tests.commands import EXAMPLES, cluster, placement, subsched, subscription, write_events

SAMPLE = EXAMPLES / "fleet"


@pytest.fixture
def fleet(tmp_path):
    """shop/web fits as 2 and 4, and shop/huge does not fit."""
    clusters = cluster("shop/a", cpu=4), cluster("shop/b", cpu=8)
    return write_events(tmp_path / "fleet.jsonl", *clusters, subscription("shop/web", 6), subscription("shop/huge", 20))


def test_plan_prints_a_line_for_each_subscription_and_a_tally(fleet):
    planned = subsched("plan", fleet)
    header, huge, web = planned.out.splitlines()
    assert header.split() == ["SUBSCRIPTION", "PHASE", "REPLICAS", "PLACEMENT", "MESSAGE"]
    assert huge.split()[:5] == ["shop/huge", "Unschedulable", "0", "-", "InsufficientCapacity:"]
    assert web.split() == ["shop/web", "Scheduled", "6", "shop/a=2,", "shop/b=4"]
    assert planned.err == "2 subscriptions: 1 Unschedulable, 1 Scheduled\n"


def test_json_and_jsonl_hold_the_same_decisions(fleet, monkeypatch):
    as_json = subsched("plan", fleet, "-o", "json").json
    monkeypatch.setenv("SUBSCHED_OUTPUT", "jsonl")
    assert subsched("plan", fleet).records == as_json
    assert [placement(decision) for decision in as_json] == [{}, {"shop/a": 2, "shop/b": 4}]


def test_strict_fails_only_while_something_is_not_placed(fleet, tmp_path):
    assert "shop/huge" in subsched("plan", fleet, "--strict", status=1).out
    subsched("plan", fleet, write_events(tmp_path / "more.jsonl", cluster("shop/c", cpu=40)), "--strict", status=0)


def test_an_empty_input_plans_nothing(tmp_path):
    empty = write_events(tmp_path / "empty.jsonl")
    assert subsched("plan", empty).err == "No subscriptions.\n"
    assert subsched("plan", empty, "-o", "json").json == []
    assert subsched("simulate", empty, "-o", "jsonl").out == ""


def test_simulate_shows_backoff_and_the_wake_up_in_every_format(tmp_path):
    joins = {"time": 2.5, "type": "ADDED", "object": cluster("shop/a")}
    events = write_events(tmp_path / "events.jsonl", subscription("shop/web"), joins)
    records = subsched("simulate", events, "--trace", "-o", "jsonl").records
    assert [record["time"] for record in records if "trace" in record] == [0, 1, 2.5]
    assert subsched("simulate", events, "--trace", "-o", "json").json == records
    rows = [line.split()[:3] for line in subsched("simulate", events).out.splitlines()[1:]]
    assert rows == [["0", "shop/web", "Unschedulable"], ["2.5", "shop/web", "Scheduled"]]
    assert "(attempt 3)" in subsched("simulate", events, "--trace").out


@pytest.mark.parametrize("command", ["plan", "simulate", "validate"])
def test_bad_input_is_one_line_that_names_file_document_and_field(command, tmp_path):
    bad = write_events(tmp_path / "bad.jsonl", cluster("shop/a"), subscription("shop/web", priority="high"))
    [line] = subsched(command, bad, status=2).err.splitlines()
    assert all(part in line for part in ("bad.jsonl", "document 2", "priority"))
    assert subsched(command, tmp_path / "absent.yaml", status=2).err.endswith(
        "absent.yaml: No such file or directory\n"
    )


def test_validate_names_every_fault(tmp_path):
    write_events(tmp_path / "a.jsonl", cluster("shop/a", cpu="lots"), cluster("shop/b"), subscription("shop/web", -1))
    (tmp_path / "b.yaml").write_text("kind: [")
    first, second, third = subsched("validate", tmp_path, status=2).err.splitlines()
    assert ("document 1" in first, "document 3" in second, "b.yaml" in third) == (True, True, True)


def test_validate_counts_what_it_read_and_skipped(tmp_path):
    checked = subsched("validate", write_events(tmp_path / "a.jsonl", cluster("shop/a"), {"kind": "ConfigMap"}))
    assert checked.out == "Valid: 1 event (1 ManagedCluster)\n"
    assert checked.err.startswith("Skipped 1 document")


def test_validate_asks_the_plugins_about_their_settings(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("profiles: [{plugins: {ResourcesFit: {scoringMode: MostAllocated}}}]")
    assert subsched("validate", "--config", config).out == f"Valid: {config}\n"
    config.write_text("profiles: [{plugins: {ResourcesFit: {scoringMode: Fullest}}}]")
    assert "scoringMode" in subsched("validate", "--config", config, status=2).err


def test_explain_on_files(fleet):
    explanation = subsched("explain", "shop/huge", "-f", fleet, "-o", "json").json
    assert explanation["subscription"]["queue"]["queue"] == "unschedulable"
    shown = subsched("explain", "shop/huge", "-f", fleet, "--limit", 1)
    assert "in the unschedulable pool after" in shown.out
    assert all(fix in shown.out for fix in explanation["fixes"])
    assert shown.err.startswith("1 more cluster not listed")
    assert "shop/absent" in subsched("explain", "shop/absent", "-f", fleet, status=1).err


@pytest.mark.parametrize("name", ["ml/train", "task/ml/train", "Task/ml/train"])
def test_a_task_is_found_with_or_without_its_kind(name):
    assert subsched("explain", name, "-f", SAMPLE, "-o", "json").json["subscription"]["kind"] == "Task"


def test_what_if_on_files(fleet, tmp_path):
    drained = subsched("what-if", fleet, "--drain", "shop/a")
    assert drained.out.splitlines()[1].split() == ["shop/web", "Moved", "Scheduled", "shop/a=2->0,", "shop/b=4->6"]
    more = write_events(tmp_path / "more.jsonl", cluster("shop/c", cpu=40))
    [placed] = subsched("what-if", fleet, "-f", more, "-o", "jsonl").records
    assert (placed["subscription"], placed["change"]) == ("shop/huge", "Placed")
    assert subsched("what-if", fleet, "-f", fleet).err == "Nothing would change.\n"
    assert "shop/z" in subsched("what-if", fleet, "--drain", "shop/z", status=2).err


def test_the_sample_fleet_does_what_its_comments_say():
    decisions = {decision["subscription"]: decision for decision in subsched("plan", SAMPLE, "-o", "json").json}
    assert [name for name, decision in decisions.items() if decision["phase"] != "Scheduled"] == ["data/warehouse"]
    assert decisions["shop/checkout"]["replicas"] == {"apps/v1/Deployment/shop/checkout": [2, 2, 4]}
    assert decisions["ops/logs"]["bindingClusters"] == ["fleet/dublin", "fleet/frankfurt", "fleet/lab"]
    assert decisions["ml/train"]["nodes"] == {"Task/ml/train": [{"gpu-1": 1}]}

    lifted = subsched("what-if", SAMPLE, "-f", EXAMPLES / "end-maintenance.yaml", "-o", "jsonl").records
    assert [change["after"] for change in lifted if change["change"] == "Placed"] == [{"fleet/oregon": 2}]

    timeline = subsched("simulate", SAMPLE, EXAMPLES / "outage.yaml", "-o", "jsonl").records
    web = [decision for decision in timeline if decision["subscription"] == "shop/web"]
    assert [(d["time"], "fleet/dublin" in d["bindingClusters"]) for d in web] == [(0, True), (360, False)]

    drained = {d["subscription"]: d for d in subsched("simulate", SAMPLE, EXAMPLES / "drain.yaml", "-o", "json").json}
    assert (drained["shop/web"]["cause"]["what"], drained["shop/web"]["bindingClusters"]) == (
        "Drain",
        ["fleet/dublin", "fleet/frankfurt"],
    )


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("apply", "-f PATH"),
        ("delete subscription", "NS/NAME"),
        ("delete widget a/b", "Subscription, ManagedCluster"),
        ("get deployments", "subscriptions, tasks and clusters"),
        ("explain cluster/a/b", "Subscription or a Task"),
        ("what-if", "--drain"),
        ("validate", "PATH"),
        ("dead-letters list", "--kafka"),
        ("dead-letters replay", "--all"),
        ("get --server ftp://127.0.0.1", "http://"),
    ],
)
def test_a_wrong_use_says_what_is_expected(arguments, advice):
    [line] = subsched(*arguments.split(), status=2).err.splitlines()
    assert advice in line


def test_an_event_that_the_engine_refuses_is_named_with_its_file_and_line(tmp_path):
    timed = [{"time": time, "type": "ADDED", "object": cluster("shop/a")} for time in (5, 1)]
    refused = subsched("simulate", write_events(tmp_path / "late.jsonl", *timed), status=2)
    assert "late.jsonl: document 2, line 2: ManagedCluster/shop/a: time 1 is before" in refused.err


def test_plan_counts_no_silence_and_what_if_shows_what_is_stranded(fleet, tmp_path):
    (tmp_path / "config.yaml").write_text("staleSeconds: 5\n")
    assert subsched("plan", fleet, "--config", tmp_path / "config.yaml").out == subsched("plan", fleet).out
    outage = subsched("what-if", SAMPLE, "-f", EXAMPLES / "outage.yaml", "-o", "jsonl").records
    assert {one["subscription"]: one["stranded"] for one in outage if one["stranded"]} == {
        "ops/logs": {"fleet/dublin": 1}
    }
