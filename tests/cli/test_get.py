"""`get` on files, and how objects and explanations are printed."""

import json

import pytest
import yaml
from msgspec.structs import replace

from subsched.cli import progress
from subsched.cli.yaml_output import as_yaml
from subsched.explain import verdicts
from subsched.model.reports import Line, RefusedUpdate
from subsched.model.yaml_text import YamlReader
from tests.commands import cluster, node, subsched, subscription, write_events

WEB = subscription("team/web", 6) | {"metadata": {"namespace": "team", "name": "web", "labels": {"tier": "web"}}}
TEAM = [
    cluster("team/big", size="big"),
    node("team/big", "n1", 6, labels={"gpu": "a"}),
    node("team/big", "n2", 4, unschedulable=True),
    {
        "kind": "FleetQuota",
        "metadata": {"namespace": "team", "name": "limits"},
        "spec": {"hard": {"cpu": 10}, "guaranteed": {"cpu": 4}, "maxPriority": 5},
    },
    WEB,
    subscription("team/huge", 20),
]


@pytest.fixture
def get(tmp_path):
    path = write_events(tmp_path / "fleet.jsonl", *TEAM)
    return lambda question, status=0: subsched("get", *question.split(), "-f", path, status=status)


def rows(outcome, columns):
    return [line.split()[:columns] for line in outcome.out.splitlines()[1:]]


def test_quotas_give_use_guarantee_cap_borrowing_and_demand(get):
    shown = get("quotas")
    assert shown.out.split()[:7] == ["NAMESPACE", "RESOURCE", "USED", "GUARANTEED", "CAP", "BORROWED", "WAITING"]
    assert rows(shown, 8)[0] == ["team", "cpu", "6", "4", "10", "2", "20", "maxPriority=5"]
    assert shown.err == "1 namespace, 1 with a quota; 1 subscription waiting\n"
    assert get("quota team -o json").json["resources"]["cpu"]["borrowed"] == 2000
    assert "other" in get("quotas other", status=1).err


def test_nodes_and_filters(get):
    assert rows(get("nodes"), 5) == [["team/big", "n1", "yes", "6", "100%"], ["team/big", "n2", "no", "0", "0%"]]
    assert rows(get("nodes -l !gpu --cluster big"), 2) == rows(get("node n2"), 2) == [["team/big", "n2"]]
    assert get("node team/big/n1 -o json").json["replicas"] == 6
    assert rows(get("--cluster big"), 1) == rows(get("-l tier=web"), 1) == [["team/web"]]
    assert rows(get("clusters -l size=big"), 1) == rows(get("cluster big"), 1) == [["team/big"]]
    assert get("clusters -l size=small").out == get("nodes -n other").out == ""
    assert "no cluster small" in get("--cluster small", status=1).err
    assert "no node big/n3" in get("node big/n3", status=1).err
    assert "--cluster is for subscriptions and nodes" in get("quotas --cluster big", status=2).err
    assert "selector" in get("-l tier=a=b", status=2).err


def test_yaml_shows_the_objects_and_reads_back(get, tmp_path):
    assert yaml.safe_load(get("team/web -o yaml").out) == WEB
    assert yaml.safe_load(get("sub web -n team -o yaml").out)["metadata"] == WEB["metadata"]
    assert yaml.safe_load(get("FleetQuota/team/limits").out) == TEAM[3]
    assert yaml.safe_load(get("nodes -o yaml").out)["items"] == TEAM[1:3]
    (tmp_path / "back.yaml").write_text(get("subs -o yaml").out + get("cluster big -o yaml").out)
    assert subsched("validate", tmp_path / "back.yaml").out == "Valid: 3 events (1 ManagedCluster, 2 Subscription)\n"
    assert "Deployment/team/web" in get("deploy team/web", status=1).err


def test_yaml_keeps_text_as_text_and_numbers_as_they_are_spelled():
    texts = [
        "1.10",
        "1e3",
        "0x1F",
        "no",
        "Y",
        "null",
        "",
        " a",
        "a: b",
        "- a",
        "#",
        "2026-01-02",
        "1:30",
        "\x1b\x9b\n",
        "é",
    ]
    texts += ["2026-01-02T03:04:05Z", "500m", "1Gi", ".inf", "*a", "~", "1_000", "0b11"]
    written = json.dumps({"texts": texts, "on": {}, "none": None, "flag": True, "list": []})[:-1] + ', "v": 1.10}'
    shown = as_yaml(written.encode())
    assert yaml.safe_load(shown) == json.loads(written)
    assert b"v: 1.10" in shown and b"- 500m\n" in shown and b"\x1b" not in shown and b"\x9b" not in shown
    parts = iter([shown, b""])
    assert [json.loads(document) for document in YamlReader(lambda _: next(parts, b""))] == [json.loads(written)]


def test_one_object_is_never_cut_short(tmp_path):
    clusters = [cluster(f"shop/c{number}", cpu=2) for number in range(7)]
    path = write_events(tmp_path / "a.jsonl", *clusters, subscription("shop/web", 7), subscription("shop/db", 7))
    whole = ", ".join(f"shop/c{number}=1" for number in range(7))
    assert whole in subsched("get", "shop/web", "-f", path).out
    assert whole in subsched("explain", "shop/web", "-f", path).out
    assert subsched("get", "-f", path).out.count("+3 more") == 2


def test_explain_prints_the_line_and_what_was_refused(tmp_path, monkeypatch):
    line, refused = Line(2, 5, 125.0, {"team/big": 20}, 4), [RefusedUpdate("Subscription/team/huge", "too big", None)]
    explain = verdicts.explain
    monkeypatch.setattr(verdicts, "explain", lambda *a, **k: replace(explain(*a, **k), line=line, refused=refused))
    shown = subsched("explain", "team/huge", "-f", write_events(tmp_path / "a.jsonl", *TEAM)).out
    assert "Line:          place 2 of 5; it has waited 2 min 5 s\n" in shown
    assert "Held:          room for 20 replicas as it is freed, 4 so far: team/big=20\n" in shown
    assert "Refused:       the latest update of Subscription/team/huge: too big\n" in shown


@pytest.mark.parametrize("is_long", [True, False])
def test_only_a_long_read_shows_progress(is_long, monkeypatch, capsys):
    monkeypatch.setattr(progress, "LONG_READ_SECONDS", 0 if is_long else 3600)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with progress.ReadProgress() as shown:
        for done in (0, 4000, 9000):
            shown("decisions", done, 9000)
    assert ("4,000 of 9,000" in capsys.readouterr().err) == is_long
