"""The bridge beside Kafka and Redis, where decisions outlive an instance and other producers share the fleet."""

import json

import pytest

from infra.hub import SYSTEM, path_of
from tests import scenario
from tests.hub.objects import cluster, inventory, spread
from tests.hub.world import eventually


@pytest.fixture
def fleet(kafka_address, fleet_name):
    return "--kafka", kafka_address, "--fleet", fleet_name


def test_deletes_and_edits_while_it_is_down_are_seen_and_other_producers_objects_stay(hub, fleet, redis_url):
    hub.create(cluster("a"), cluster("b", 1), *(inventory(2, name) for name in ("web", "gone", "again")))
    hub.create(spread(), spread("gone"), spread("again"))
    instance = hub.serve(*fleet, "--redis", redis_url)
    hub.agrees_with(instance)
    piped = scenario.cluster("piped", 0)
    piped["metadata"]["resourceVersion"] = "7"
    (file := hub.folder / "own.json").write_text(json.dumps(piped))
    assert hub.command("apply", "-f", str(file), "--wait", *fleet).returncode == 0
    placed = hub.placed()
    assert hub.command("delete", "subscription", "shop/web", "--wait", *fleet).returncode == 0
    hub.agrees_with(instance)  # what still runs is adopted again

    instance.kill()
    hub.end_lease()
    hub.delete(spread("gone"))
    hub.delete(spread("again"))
    hub.create(spread("again"), spread("new"), inventory(5, "new"))
    hub.patch(spread(), "/status", status={"bindingClusters": None, "replicas": None})
    instance.start()
    hub.agrees_with(instance)
    assert (hub.placed(), sum(hub.placed("new").values())) == (placed, 5)
    assert instance.get("/api/v1/clusters/fleet/piped").is_success


def test_what_another_scheduler_wrote_while_it_held_the_lease_is_adopted(hub, fleet):
    hub.create(cluster("a", 4), cluster("b", 4), inventory(4), inventory(6, "waiting"), spread("waiting"))
    hub.create_running(spread(), a=4)
    instance = hub.serve(*fleet)
    hub.agrees_with(instance)
    instance.stop()
    lease = hub.call("GET", path := path_of("Lease", SYSTEM, "clusternet-scheduler"))["spec"]
    hub.call("PATCH", path, {"spec": {"holderIdentity": "theirs_1", "leaseTransitions": lease["leaseTransitions"] + 1}})
    hub.bind("web", a=1, b=3)
    versions = hub.versions()
    instance.start()
    hub.agrees_with(instance)
    assert hub.versions() == versions
    eventually(lambda: instance.get("/readyz").is_success)
