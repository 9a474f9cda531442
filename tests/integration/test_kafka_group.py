"""The group on a real broker, with an instance in another process that can be frozen."""

import signal
import subprocess
import sys

import anyio
import pytest

from tests.integration.helpers import eventually

pytestmark = pytest.mark.anyio

# Leads, freezes itself, and on waking says whether it still leads, and then who does.
SLEEPER = """
import os, signal, sys, anyio
from tests.integration.helpers import eventually, kafka_at

async def main(address, fleet):
    async with kafka_at(address, SUBSCHED_KAFKA_GROUP=fleet) as broker:
        given = []
        async with broker.join([fleet], "sleeper", given.append) as membership:
            await eventually(lambda: membership.confirm(fleet))
            print("leading", flush=True)
            given.clear()
            os.kill(os.getpid(), signal.SIGSTOP)
            print(await membership.confirm(fleet))
            await eventually(lambda: given)
            print(membership.leader(fleet))

anyio.run(main, *sys.argv[1:])
"""


async def test_a_frozen_leader_loses_its_fleet_and_does_not_take_it_back(kafka, kafka_address, fleet_name, request):
    command = [sys.executable, "-c", SLEEPER, kafka_address, fleet_name]
    with subprocess.Popen(command, cwd=request.config.rootpath, stdout=subprocess.PIPE, text=True) as sleeper:
        try:
            assert await anyio.to_thread.run_sync(sleeper.stdout.readline) == "leading\n"
            given = []
            async with kafka.join([fleet_name], "successor", given.append) as membership:
                await eventually(lambda: membership.confirm(fleet_name))
                sleeper.send_signal(signal.SIGCONT)
                assert await anyio.to_thread.run_sync(sleeper.stdout.read) == "False\nsuccessor\n"
            assert set(given) == {frozenset([fleet_name])}
        finally:
            sleeper.kill()
