"""Several `subsched serve` processes share out several fleets."""

import pytest

from chaos.waiting import wait_for
from tests.commands import cluster, placement, subscription
from tests.end_to_end.deployment import Deployment, send


@pytest.fixture
def deployment(tmp_path, kafka_address, redis_url, fleet_name):
    with Deployment(tmp_path, kafka_address, redis_url, fleet_name) as deployment:
        yield deployment


def roles(instance, fleet):
    """Each load of a fleet ends in `standby`."""
    return [entry["role"] for entry in instance.logged("role changed") if entry["fleet"] == fleet]


def test_four_fleets_split_two_and_two_and_nobody_reloads_what_they_keep(deployment, fleet_name):
    def scale_all(replicas):
        for each in topics:
            send(each, subscription("shop/web", replicas))

    fleets = [f"{fleet_name}-{number}" for number in range(4)]
    first = deployment.start(fleets)
    wait_for("one instance to lead all", lambda: len(first.leads()) == 4)
    topics = [deployment.topics(fleet) for fleet in fleets]
    for each in topics:
        send(each, cluster("shop/a"))
    scale_all(1)

    second = deployment.start(fleets)
    wait_for("an even split", lambda: len(first.leads()) == len(second.leads()) == 2)
    scale_all(2)
    kept, given = first.leads(), second.leads()
    assert kept | given == set(fleets)
    assert [roles(first, fleet) for fleet in kept] == [["standby", "leader"]] * 2

    first.stop()
    scale_all(3)
    assert (first.exit_status, second.leads()) == (0, set(fleets))
    assert [roles(second, fleet) for fleet in fleets] == [["standby", "leader"]] * 4
    for each in topics:
        decisions = [(record.body["revision"], placement(record.body)) for record in each.read("decisions")]
        assert decisions == [(number, {"shop/a": number}) for number in (1, 2, 3)]
