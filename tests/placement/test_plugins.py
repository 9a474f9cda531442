"""Other packages' plugins, loaded through real entry points."""

from pathlib import Path

import pytest

from subsched.engine.simulation import Simulation
from subsched.explain.verdicts import explain
from subsched.model.errors import InvalidInput
from subsched.model.files import load_config, read_paths
from subsched.model.values import read_labels_leniently
from subsched.placement.plugins import Request
from tests.commands import install_plugins
from tests.scenario import WEB, Scenario, binpack, cluster, events, profiles, spread, static

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"

MOODY = '''
from subsched.placement.plugins import Verdict

class Moody:
    """Misbehaves towards the subscription `web`, for as long as a candidate has the label `mood`."""

    def __init__(self, fault):
        self.fault = fault

    def faulty(self, request, candidates):
        return self.fault if request.name == "web" and candidates.label("mood").any() else None

    def filter(self, request, candidates):
        fault = self.faulty(request, candidates)
        if fault == "raises":
            raise RuntimeError("out of order")
        return Verdict([True] * (len(candidates) + (fault == "long mask")), "")

    def score(self, request, candidates):
        fault = self.faulty(request, candidates)
        return [fault if isinstance(fault, int | float) else 50] * len(candidates)

class Roomy:
    def filter(self, request, candidates):
        [feed] = request.feeds
        after = candidates.free("cpu") - feed.replicas * feed.requests["cpu"]
        return Verdict(after >= candidates.allocatable("cpu") / 2, "over half full")

class Fickle:
    def prefer_clusters(self, request, candidates):
        return [101] * len(candidates)
'''


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """The example as its pyproject.toml declares it, and the plugins above, in a folder of their own."""
    (tmp_path / "moody.py").write_text(MOODY)
    ours = {name: f"moody:{name}" for name in ("Moody", "Roomy", "Fickle")}
    install_plugins(tmp_path, monkeypatch, **ours, Useless="builtins:object")


def test_the_example_as_the_manual_runs_it():
    simulation = Simulation(load_config(EXAMPLE / "config.yaml"))
    decisions = simulation.plan(read_paths([str(EXAMPLE / "fleet.yaml")]))
    crunch, report, web = sorted(decisions, key=lambda decision: decision.subscription)
    assert (crunch.by_cluster(), web.by_cluster()) == ({"fleet/cheap": 6}, {"fleet/cheap": 2, "fleet/fair": 4})
    assert report.message == "0 of 3 clusters fit: 1 is refused by Price (no price up to 10), 2 lack cpu"
    verdicts = {v.cluster: v for v in explain(simulation.engine, web.key).clusters}
    assert (verdicts["fleet/cheap"].scores["Price"], verdicts["fleet/dear"].plugin) == (75, "Price")
    assert verdicts["fleet/fair"].score == 3 * 100 + 95 + 2 * 20
    preferences = [v.scores.get("CheaperRegion preference") for v in explain(simulation.engine, crunch.key).clusters]
    assert preferences == [100, 99, None]


def batch(subscription):
    return subscription | {"metadata": subscription["metadata"] | {"labels": {"tier": "batch"}}}


def regions(*documents, **settings):
    clusters = cluster("a", 2, region="north"), cluster("b", 4, region="north"), cluster("c", 12, region="west")
    plugin = {"prices": {"north": 1, "west": 2}} | settings
    return Scenario(*clusters, *documents, profiles=profiles(CheaperRegion=plugin))


WEST_FIRST = {"preferredClusters": [{"weight": 1, "preference": {"matchLabels": {"region": "west"}}}]}


@pytest.mark.parametrize(
    ("subscription", "placed"),
    [
        (batch(spread(3)), {"a": 1, "b": 2}),
        (batch(spread(9)), {"a": 2, "b": 4, "c": 3}),
        (batch(binpack(5)), {"a": 1, "b": 4}),
        (batch(spread(9, limits={"maxClusters": 1})), {"c": 9}),
        (batch(spread(3, limits=WEST_FIRST)), {"c": 3}),
        (batch(static(3)), {"a": 1, "b": 1, "c": 1}),
        (spread(9), {"a": 1, "b": 2, "c": 6}),
    ],
)
def test_a_preference_steers_by_the_labels_of_the_subscription(subscription, placed):
    assert regions(subscription).placed() == placed


def test_a_weight_of_zero_steers_nothing():
    assert regions(batch(spread(9)), weight=0).placed() == {"a": 1, "b": 2, "c": 6}


def test_a_preference_moves_nothing_until_it_scales_or_is_rebalanced():
    fleet = regions(spread(9, policy={"moves": "Auto"}))
    assert fleet.send(batch(spread(9, policy={"moves": "Auto"}))) + fleet.until(1000) + fleet.restart() == []
    fleet.send(batch(spread(7)))
    assert fleet.placed() == {"a": 1, "b": 2, "c": 4}
    fleet.send({"kind": "Rebalance", "name": "all"})
    fleet.until(2000)
    assert fleet.placed() == {"a": 2, "b": 4, "c": 1}


def test_a_preference_out_of_range_fails_that_attempt():
    fleet = Scenario(cluster("a"), spread(1), profiles=profiles(Fickle={}))
    assert fleet.state() == ("Unschedulable", "PluginError")
    assert "`prefer_clusters` must give 1 integers from 0 to 100" in fleet["web"].message


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        (b"", {}),
        (b"null", {}),
        (b'["tier"]', {}),
        (b'{"a": "\xff"}', {}),
        (
            b'{"a": "x", "b": 1.10, "c": true, "d": null, "e": {}, "f": 7}',
            {"a": "x", "b": "1.10", "c": "true", "f": "7"},
        ),
    ],
)
def test_odd_labels_are_passed_over(written, labels):
    assert read_labels_leniently(written) == labels


def test_a_request_can_be_made_without_labels():
    assert Request("Subscription", "shop", "web", 0, "Spread", ()).labels == {}


def test_a_filter_bars_new_replicas_alone_and_a_changed_label_wakes_what_it_held_back():
    fleet = Scenario(
        cluster("a", price="1"), cluster("b", price="cheap"), spread(2), profiles=profiles(Price={"limit": 5})
    )
    fleet.send(cluster("a", price="9"), spread(3))
    fleet.until(100)
    assert (fleet.placed(), fleet["web"].phase) == ({"a": 2}, "Partial")
    fleet.send(cluster("b", price="4"))
    assert fleet.placed() == {"a": 2, "b": 1}


def test_a_plugin_sees_the_request_and_the_room_and_freed_room_wakes_what_it_held_back():
    fleet = Scenario(cluster("a", 8), spread(3, "first"), spread(2), profiles=profiles(Roomy={}))
    fleet.until(100)
    assert "refused by Roomy (over half full)" in fleet["web"].message
    fleet.send(spread(2, "first"))
    assert fleet.placed() == {"a": 2}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raises", "RuntimeError: out of order"),
        ("long mask", "must give 1 booleans"),
        (101, "from 0 to 100"),
        (-1, "from 0 to 100"),
        (0.5, "from 0 to 100"),
    ],
)
def test_a_faulty_plugin_fails_that_attempt_alone(fault, cause):
    fleet = Scenario(
        cluster("a", 4, mood="bad"), spread(2), spread(2, "next"), profiles=profiles(Moody={"fault": fault})
    )
    assert (fleet.state(), fleet.placed("next")) == (("Unschedulable", "PluginError"), {"a": 2})
    assert cause in fleet["web"].message
    assert cause in explain(fleet.engine, fleet["web"].key).summary
    fleet.until(40)
    assert fleet.send(cluster("a", 4)) == []  # the backoff runs its course, and it is never parked
    fleet.until(100)
    assert (fleet.placed(), fleet.attempt_times()) == ({"a": 2}, [0, 1, 3, 7, 15, 25, 35, 45])


def test_a_faulty_plugin_costs_a_running_subscription_nothing_and_an_offline_run_still_ends():
    fleet = Scenario(cluster("a"), spread(2), profiles=profiles(Moody={"fault": "raises"}))
    offline = Simulation(fleet.config, snapshot=fleet.engine.snapshot())
    [decision] = offline.plan(events(cluster("a", mood="bad"), spread(5)))
    assert (decision.replicas, decision.phase, decision.reason) == ({WEB: [2]}, "Partial", "PluginError")


@pytest.mark.parametrize(
    ("plugins", "cause"),
    [
        ({"Prize": {}}, "plugins.Prize: no such plugin is installed .*Price"),
        ({"Price": {"limit": 0}}, "plugins.Price: limit must be above 0"),
        ({"Price": {"limit": 1, "limt": 2}}, "plugins.Price: .*limt"),
        ({"Price": {"limit": 1, "weight": 101}}, "plugins.Price.weight"),
        ({"Useless": {}}, "neither `filter` nor `score`"),
        ({"ResourcesFit": {"scoringMode": "Balanced"}}, "plugins.ResourcesFit: .*scoringMode"),
    ],
)
def test_bad_settings_are_refused_at_the_start(plugins, cause):
    with pytest.raises(InvalidInput, match=cause):
        Scenario(profiles=profiles(**plugins))
