"""What `ports.Broker.join` promises, in process and on Kafka alike."""

from contextlib import asynccontextmanager

import pytest

from tests.integration.helpers import eventually

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def instance(broker, name, fleets):
    """Its membership, and every assignment that it has been given."""
    history = []
    async with broker.join(fleets, name, history.append) as membership:
        await eventually(lambda: history)
        yield membership, history


async def test_four_fleets_split_two_and_two_and_those_kept_are_never_interrupted(broker, fleet_name):
    fleets = [f"{fleet_name}-{number}" for number in range(4)]
    async with instance(broker, "http://a:8080", fleets) as (a, given_a):
        assert given_a[-1] == set(fleets)
        async with instance(broker, "http://b:8080", fleets) as (b, given_b):
            await eventually(lambda: len(given_a[-1]) == len(given_b[-1]) == 2)
            kept, moved = given_a[-1], given_b[-1]
            assert kept | moved == set(fleets)
            for fleet in fleets:
                assert a.leader(fleet) == b.leader(fleet) == ("http://a:8080" if fleet in kept else "http://b:8080")
                assert (await a.confirm(fleet), await b.confirm(fleet)) == (fleet in kept, fleet in moved)
        await eventually(lambda: given_a[-1] == set(fleets))
        assert all(kept <= assignment for assignment in given_a)
        assert not await b.confirm(min(moved))


async def test_a_standby_stays_one_until_the_leader_leaves(broker, fleet_name):
    leading = instance(broker, "leader", [fleet_name])
    _, given_leader = await leading.__aenter__()
    async with instance(broker, "a standby", [fleet_name]) as (standby, given_standby):
        assert (standby.leader(fleet_name), standby.leader("unknown")) == ("leader", None)
        assert all(given_leader) and not any(given_standby)
        await leading.__aexit__(None, None, None)
        await eventually(lambda: given_standby[-1])
        assert await standby.confirm(fleet_name)


async def test_instances_may_serve_different_fleets(broker, fleet_name):
    shared, own = f"{fleet_name}-shared", f"{fleet_name}-own"
    async with (
        instance(broker, "both", [shared, own]) as (_, given_both),
        instance(broker, "one", [shared]) as (_, given_one),
    ):
        await eventually(lambda: len(given_both[-1]) == 1)
        assert (given_both[-1], given_one[-1]) == ({own}, {shared})


async def test_a_fleet_that_is_given_up_goes_to_another_instance(broker, fleet_name):
    shared, own = f"{fleet_name}-shared", f"{fleet_name}-own"
    async with instance(broker, "first", [shared, own]) as (first, given_first):
        first.give_up(shared)
        await eventually(lambda: given_first[-1] == {own})
        async with instance(broker, "second", [shared]) as (_, given_second):
            await eventually(lambda: given_second[-1] == {shared})
            assert await first.confirm(own)
