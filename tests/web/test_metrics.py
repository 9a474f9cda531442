import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from subsched.model.config import Config, config_digest
from subsched.runtime.bridging import BridgeStatus
from subsched.runtime.ports import Message
from subsched.web import metrics, room_metrics
from tests.scenario import cordon, quota
from tests.web.world import cluster, subscription, until

pytestmark = pytest.mark.anyio
FAMILIES = metrics.FAMILIES | room_metrics.FAMILIES
ROOT = Path(__file__).parents[2]
RULES = yaml.safe_load((ROOT / "deploy/alerts.yaml").read_text())["groups"][0]["rules"]
PANELS = json.loads((ROOT / "deploy/grafana-dashboard.json").read_text())["panels"]


async def scrape(world):
    families = text_string_to_metric_families((await world.http.get("/metrics")).text)
    return [sample for family in families for sample in family.samples if sample.name.startswith("subsched_")]


async def test_metrics_tell_what_happened_and_name_no_subscription(world):
    async with world.fleet.log.producer() as producer:
        await producer.send([Message(b"Subscription/shop/bad", b"{")])
    await world.apply(cluster("a"), subscription("shop/web"), subscription("shop/big", cpu=9))

    samples = await scrape(world)

    def value(name, **labels):
        wanted = (f"subsched_{name}", {"fleet": "default", **labels})
        [found] = [sample.value for sample in samples if (sample.name, sample.labels) == wanted]
        return found

    assert [value(name) for name in ("leader", "ready", "takeovers_total", "lag_events")] == [1, 1, 1, 0]
    assert [value(name) for name in ("events_total", "decisions_total", "dead_letters_total")] == [3, 2, 1]
    assert [value("queue_depth", queue=queue) for queue in ("active", "backoff", "unschedulable")] == [0, 1, 0]
    assert [value("subscriptions", phase=phase) for phase in ("Scheduled", "Unschedulable")] == [1, 1]
    assert value("attempts_total", result="scheduled") == value("clusters", ready="true") == 1
    assert value("decision_latency_seconds_count") == value("decision_latency_seconds_bucket", le="60.0") == 2
    assert [sample for sample in samples if {"shop/web", "web"} & set(sample.labels.values())] == []


def guaranteeing(namespace):
    return quota(namespace) | {"spec": {"guaranteed": {"cpu": 1}, "hard": {"cpu": 3}}}


async def test_metrics_give_the_room_of_the_fleet_and_of_a_bounded_number_of_teams(world, monkeypatch):
    monkeypatch.setattr(room_metrics, "MAX_TEAMS", 1)
    monkeypatch.setattr(room_metrics, "SAMPLES_PER_TURN", 1)
    await world.apply(cluster("a", 8), guaranteeing('s"hop'), subscription('s"hop/web', 2), subscription("lab/x"))
    await world.apply(subscription('s"hop/more', cpu=1.5))

    samples = [one for one in await scrape(world) if one.labels.get("resource", "cpu") == "cpu"]
    values = {(one.name[9:], one.labels.get("team")): one.value for one in samples}

    fleet = [values[f"fleet_{name}", None] for name in ("allocatable", "reserved", "foreign", "free", "waiting")]
    team = [values[f"team_{name}", 's"hop'] for name in ("used", "guaranteed", "cap", "borrowed", "waiting")]
    assert (fleet, team) == ([8, 3, 0, 5, 1.5], [2, 1, 3, 1, 1.5])
    assert (values["unlisted_teams", None], ("team_used", "lab") in values) == (1, False)


async def test_metrics_and_listings_show_what_is_stranded_moving_stuck_or_promised_too_much(world):
    await world.apply(cluster("a", 6), subscription("shop/web", 2), subscription("shop/big", cpu=4))
    await world.apply(cluster("b", 2), cordon("a", drain=True, reason="shop"))
    await world.apply(cluster("a", 5, ready=False))

    values = {(sample.name[9:], sample.labels.get("state")): sample.value for sample in await scrape(world)}

    assert [values[name, None] for name in ("stranded_replicas", "draining_replicas")] == [3, 3]
    assert [values[name, None] for name in ("overcommitted_clusters", "cordoned_clusters")] == [1, 1]
    assert [values["moves", "under_way"], values["moves", "waiting"], values["draining_clusters", "moving"]] == [
        1,
        0,
        1,
    ]
    drains = await world.get("drains", clusters="fleet/a,fleet/b")
    assert (drains["moving"], drains["notDraining"], drains["leftovers"][0]["subscription"]) == (
        1,
        ["fleet/b"],
        "shop/big",
    )
    await world.apply(subscription("shop/new"))
    assert [one["stranded"] for one in (await world.get("subscriptions", stranded=True))["items"]] == [
        {"fleet/a": 1},
        {"fleet/a": 2},
    ]


async def test_a_subscription_without_its_profile_is_counted_and_explained(world):
    web = subscription("shop/web")
    await world.apply(cluster("a"), web)
    await world.http.post("/api/v1/events", json={"events": [web | {"spec": web["spec"] | {"schedulerName": "gone"}}]})
    await until(world.fleet.engine.frozen)

    assert [one.value for one in await scrape(world) if one.name == "subsched_frozen_subscriptions"] == [1]
    assert (await world.get("subscriptions/shop/web"))["missingProfile"] == "gone"
    assert "no profile 'gone'" in (await world.get("explain/shop/web"))["summary"]


@pytest.mark.parametrize("role", ["leader", "standby"])
@pytest.mark.parametrize(
    ("flag", "field"), [("config_differs", "configDiffers"), ("checkpoint_shared", "checkpointShared")]
)
async def test_every_instance_tells_of_a_fault_in_its_setup(world, monkeypatch, role, flag, field):
    async def told():
        [value] = [one.value for one in await scrape(world) if one.name == f"subsched_{flag}"]
        return value, (await world.get("status"))["fleets"][0][field]

    assert await told() == (0, False)
    faulty = replace(world.fleet.status(), role=role, **{flag: True})
    monkeypatch.setattr(world.fleet, "status", lambda: faulty)
    assert await told() == (1, True)


async def test_the_status_has_the_digest_of_the_configuration(world):
    assert (await world.get("status"))["configDigest"] == config_digest(Config())


async def test_the_alerts_and_the_grafana_dashboard_use_metrics_and_labels_that_exist(world):
    await world.apply(cluster("a"), subscription("shop/web"), guaranteeing("shop"))
    world.fleet.bridge = SimpleNamespace(status=BridgeStatus)
    labels_by_name = {sample.name: {"job", "instance", *sample.labels} for sample in await scrape(world)}
    assert {f"subsched_{name}" for name in FAMILIES} <= set(labels_by_name)

    for expression in (each["expr"] for each in [*RULES, *(target for panel in PANELS for target in panel["targets"])]):
        [name, *other_names] = re.findall(r"subsched_\w+", expression)
        assert {name, *other_names} <= set(labels_by_name), expression
        grouped = re.findall(r"\w+", " ".join(re.findall(r"(?:by|on) \((.*?)\)", expression)))
        assert {*grouped, *re.findall(r'(\w+)=~?"', expression)} <= labels_by_name[name], expression


def test_every_metric_and_alert_is_documented():
    page = (ROOT / "docs/operations.md").read_text()

    assert [name for name in [*FAMILIES, *(rule["alert"] for rule in RULES)] if f"`{name}`" not in page] == []
