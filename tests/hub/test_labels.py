"""A subscription's labels reach the scheduler, and changing them is no update."""

import json

from subsched.explain.listings import subscription_labels
from subsched.hub.mirror import Mirror
from subsched.hub.resources import SUBSCRIPTIONS
from tests.scenario import Scenario, cluster, replicated, where

KEY = "Subscription/shop/web"


def sent(mirror, version, **labels):
    web = replicated(2)
    web["metadata"] |= {"uid": "u", "generation": 1, "resourceVersion": str(version), "labels": labels}
    mirror.put(SUBSCRIPTIONS, json.dumps(web).encode())
    return mirror.subscriptions[KEY].to_schedule()


def test_only_other_labels_are_news():
    mirror = Mirror({"default"})
    first, same, other = sent(mirror, 1, a="1", b="2"), sent(mirror, 2, b="2", a="1"), sent(mirror, 3, a="1")
    assert first.origin == same.origin != other.origin != sent(mirror, 4).origin


def test_a_change_of_labels_keeps_the_placement_and_what_is_owed():
    mirror = Mirror({"default"})
    scenario = Scenario(cluster("a"), cluster("b"), json.loads(sent(mirror, 1, tier="web").source))
    assert subscription_labels(scenario.engine, KEY) == {"tier": "web"}
    assert scenario.send(json.loads(sent(mirror, 2, tier="shop").source)) == []
    assert subscription_labels(scenario.engine, KEY) == {"tier": "shop"}

    scenario.send(replicated(8, "urgent", on=[where(name="b")], priority=9))
    scenario.until(120)
    before = scenario["web"]
    assert before.owed
    scenario.send(json.loads(sent(mirror, 3, tier="batch").source))
    assert scenario["web"] == before
    assert scenario.restart() == []
    assert subscription_labels(scenario.engine, KEY) == {"tier": "batch"}
