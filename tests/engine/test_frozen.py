"""Subscriptions whose profile has left the configuration."""

import pytest

from subsched.engine import Engine
from subsched.explain.verdicts import explain
from subsched.model.config import Config
from tests.scenario import Scenario, cluster, deleted, events, spread

PROFILES = [{"schedulerName": name} for name in ("default", "batch", "packed")]
OBJECTS = [
    cluster("a", 8),
    spread(1),
    spread(3, "dense", schedulerName="packed"),
    spread(2, "night", schedulerName="batch"),
    spread(9, "huge", schedulerName="batch"),
    spread(1, "never-ours", schedulerName="theirs"),
]


@pytest.fixture
def fleet():
    fleet = Scenario(*OBJECTS, profiles=PROFILES)
    assert fleet.engine.frozen() == {}
    fleet.config = Config()
    assert fleet.restart() == []
    return fleet


def test_they_are_counted_by_profile_and_keep_their_room(fleet):
    assert (fleet.engine.frozen(), fleet.engine.orphans()) == ({"batch": 2, "packed": 1}, [])
    fleet.send(spread(4, "urgent", priority=1000), spread(2, "small"))
    assert (fleet.placed("urgent"), fleet.placed("small"), fleet.placed("dense")) == ({}, {"a": 2}, {"a": 3})


def test_a_standby_counts_them_and_takes_no_orphan_for_one(fleet):
    standby = Engine(following=True)
    for key, decision in fleet.engine.decisions.items():
        standby.learn(key, decision)
    assert standby.frozen() == {}
    for event in events(*OBJECTS[:4]):
        standby.apply(event)
    assert standby.frozen() == {"batch": 1, "packed": 1}
    standby.lead()
    assert (standby.frozen(), standby.orphans()) == ({"batch": 1, "packed": 1}, ["Subscription/shop/huge"])


def test_explain_names_the_missing_profile(fleet):
    explanation = explain(fleet.engine, "Subscription/shop/dense")
    assert explanation.summary == "it is frozen, and keeps its placement: the configuration has no profile 'packed'"
    assert explanation.fixes[0] == "add the profile 'packed', or name another"
    assert explanation.subscription.missing_profile == "packed"
    assert explain(fleet.engine, "Subscription/shop/web").subscription.missing_profile is None


def test_the_count_follows_updates_and_deletes(fleet):
    fleet.send(spread(3, "dense"), deleted(spread(2, "night")), spread(1, schedulerName="theirs"))
    assert fleet.engine.frozen() == {"batch": 1, "theirs": 1}
    assert fleet.engine.state.unmanaged == {"Subscription/shop/huge", "Subscription/shop/web"}


def test_they_thaw_where_they_are_when_the_profile_is_back(fleet):
    fleet.config = Scenario(profiles=PROFILES).config
    assert (fleet.restart(), fleet.engine.frozen()) == ([], {})
    fleet.send(spread(4, "dense", schedulerName="packed"))
    assert fleet.placed("dense") == {"a": 4}
