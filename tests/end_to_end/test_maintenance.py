"""Cordons, drains and rebalances, over Kafka and over HTTP alike."""

import re
import shlex

import pytest

from tests.commands import EXAMPLES, cluster, placement, subsched, subscription

BOTH = pytest.mark.parametrize("service", ["kafka_service", "embedded_service"], indirect=True)


def listed(name):
    return subsched("get", "clusters", name, "-o", "json").json


def procedure(namespace):
    """The manual's commands, in order, for this test's own cluster and namespace."""
    page = (EXAMPLES.parent / "docs/procedures.md").read_text()
    section = page.split("## Take a cluster out for maintenance")[1].split("\n## ")[0]
    section = section.replace("fleet/virginia", f"{namespace}/a").replace("shop", namespace)
    return [shlex.split(line, comments=True) for line in re.findall(r"^ +subsched (.+)$", section, re.MULTILINE)]


@BOTH
def test_the_manuals_procedure_takes_a_cluster_out_and_brings_it_back(apply):
    def web():
        return placement(subsched("get", "upkeep/web", "-o", "json").json)

    apply(cluster("upkeep/a"), cluster("upkeep/b"), subscription("upkeep/web", 4))
    dry_run, drain, get, uncordon, rebalance = procedure("upkeep")

    assert "upkeep/a=2->0, upkeep/b=2->4" in subsched(*dry_run).out
    assert (web(), listed("upkeep/a")["cordon"]) == ({"upkeep/a": 2, "upkeep/b": 2}, None)
    assert (subsched(*drain).out, web()) == ("upkeep/a drained\n", {"upkeep/b": 4})
    assert re.search(r"upkeep/a +yes +draining +0 .*kernel upgrade", subsched(*get).out)
    assert subsched(*uncordon).out == "upkeep/a uncordoned\n"
    subsched(*rebalance)
    apply(subscription("upkeep/web", 4))
    assert "upkeep/a" in web()


@BOTH
def test_clusters_are_found_by_label_or_bare_name_and_a_cordon_keeps_a_drain(apply):
    apply(cluster("pick/north", site="pick"), cluster("pick/south", site="pick"))
    assert subsched("drain", "north", "--reason", "<b>\x1b[2J").out == "pick/north draining\n"
    subsched("cordon", "south", "--wait")

    [north, south] = subsched("cordon", "-l", "site=pick", "--wait").out.splitlines()
    assert (north.startswith("pick/north cordoned, and still draining"), south) == (True, "pick/south cordoned")
    assert listed("pick/north")["cordon"] == {"drain": True, "reason": "<b>\x1b[2J"}
    assert r"<b>\x1b[2J" in subsched("get", "clusters", "-n", "pick").out
    subsched("cordon", "north", "--stop-drain", "--wait")
    assert (listed("pick/north")["cordon"]["drain"], listed("pick/north")["drainingSince"]) == (False, None)

    assert "no cluster matches 'site=none'" in subsched("drain", "-l", "site=none", status=1).err
    assert "no cluster nowhere" in subsched("history", "--cluster", "nowhere", status=1).err
    assert subsched("history", "--cluster", "north").err == "No changes.\n"
    assert "no cluster nowhere" in subsched("uncordon", "north", "nowhere", status=1).err
    assert "no decision for pick/none" in subsched("rebalance", "none", "-n", "pick", status=1).err
    assert "no decision in namespace pick" in subsched("rebalance", "-n", "pick", status=1).err
    subsched("drain", status=2)
    subsched("drain", "-l", "", status=2)
    assert listed("pick/north")["cordon"] is not None


def test_what_cannot_leave_and_what_is_stranded_are_shown_with_and_without_the_api(apply, service, monkeypatch):
    apply(cluster("tight/a"), subscription("tight/web", 3))
    apply(cluster("tight/b", cpu=1))

    asked = subsched("drain", "tight/a", "--wait", status=1)
    assert re.search(r"tight/web +tight/a=2 +Room +it cannot leave tight/a: .*1 lacks cpu", asked.out)
    assert "2 replicas of 1 subscription cannot leave" in asked.err

    monkeypatch.delenv("SUBSCHED_SERVER")
    monkeypatch.setattr("subsched.client.drains.QUIET_SECONDS", 1.0)
    apply(cluster("tight/b", cpu=2))
    followed = subsched("drain", "tight/a", "--wait", "-o", "json", status=1).json
    assert [(one["subscription"], one["replicas"]) for one in followed["leftovers"]] == [("tight/web", {"tight/a": 1})]

    assert "with SUBSCHED_SERVER set" in subsched("drain", "tight/a", "--wait", status=1).err
    typed = subsched("drain", "tight/a", "--wait", "--server", service["SUBSCHED_SERVER"], status=1)
    assert "put its address in SUBSCHED_SERVER" in typed.err

    down = cluster("tight/a")
    down["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    apply(down)
    assert subsched("get", "tight/web", "-o", "json").json["stranded"] == {"tight/a": 1}
    assert "1 stranded" in subsched("get", "-n", "tight").err


@pytest.mark.parametrize("service", ["embedded_service"], indirect=True)
def test_a_rebalance_is_tried_without_being_sent(apply):
    apply(cluster("even/a"), subscription("even/web", 4))
    before = apply(cluster("even/b"), subscription("even/web", 4))["even/web"]
    [moved] = subsched("rebalance", "even/web", "--dry-run", "-o", "json").json["differences"]
    assert (moved["after"], subsched("get", "even/web", "-o", "json").json) == ({"even/a": 2, "even/b": 2}, before)
