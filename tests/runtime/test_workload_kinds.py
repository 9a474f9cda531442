"""Jobs and further kinds in the service: through a checkpoint, a backup and a tombstone."""

import json

from subsched.runtime.ports import Message
from tests.engine.test_workload_kinds import autoscaler, job, named, priority_class, workload
from tests.runtime.backups import backed_up
from tests.runtime.records import cluster
from tests.runtime.test_backup import EITHER_SOURCE, last_decision, restored
from tests.runtime.topics import send
from tests.runtime.world import World
from tests.scenario import events, spread


def messages(*documents):
    return [Message(events(one)[0].key.encode(), json.dumps(one).encode()) for one in documents]


@EITHER_SOURCE
async def test_they_come_back_from_a_backup_and_go_by_a_tombstone(redis):
    manifests = job(2, ended="Complete"), workload("Rollout"), autoscaler(3, "Rollout"), priority_class("high", 9)
    subscriptions = spread([named("Job")], "batch"), spread([named("Rollout")], priorityClassName="high")
    async with World() as world:
        world.start()
        await send(world, cluster("a", 8), *messages(*manifests))
        await send(world, *messages(*subscriptions))
        await send(world, Message(b"Job/shop/web", None))
        backup = await backed_up(world, redis=redis)
    async with restored(backup) as world:
        assert world.news() == []
        assert json.loads(world.engine.decisions["Subscription/shop/batch"])["reason"] == "Finished"
        assert world.engine.state.subscriptions["Subscription/shop/web"].priority == 9
        await send(world, Message(b"HorizontalPodAutoscaler/shop/auto", None))
        assert list(last_decision(world)["replicas"].values()) == [[1]]
        await send(world, Message(b"Rollout/shop/web", None))
        assert last_decision(world)["reason"] == "WaitingForFeeds"
