"""The demo's later acts, which its process would take half a minute to come to."""

import re

import anyio
import pytest

from subsched.cli import demo_story
from subsched.model.config import Config
from subsched.runtime.memory import MemoryBroker, MemoryCheckpoints
from subsched.runtime.service import Service


@pytest.mark.anyio
async def test_the_demo_shows_an_outage_a_failback_and_a_drain(monkeypatch, capsys):
    monkeypatch.setattr(demo_story, "PAUSE_SECONDS", 0)
    config = Config(failover_seconds=0.2, stable_seconds=0.2, settle_seconds=0.1)
    service = Service(MemoryBroker(), MemoryCheckpoints(), config=config, instance="demo")
    story = demo_story.Story(fleet := service.fleets["default"])
    fleet.decision_listeners.append(story._report)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(service.run)
        for act in story.set_up, story._place, story._fail_over, story._fail_back, story._drain:
            await act()
        service.stop()

    told = r"db .*us-\d=2 +\(Failover\).*db +Scheduled +fleet/us-2=2 +\(Rebalance\).*us-1=6 +\(Drain\).*eu-1 +is empty"
    assert re.search(told, capsys.readouterr().out, re.DOTALL)
