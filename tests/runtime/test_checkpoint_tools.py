import io
import time

import pytest

from subsched.model.config import Config
from subsched.model.errors import InvalidInput
from subsched.runtime import checkpoint_tools as tools
from subsched.runtime.memory.store import MemoryStore
from subsched.runtime.ports import Topic
from tests.runtime.records import cluster, subscription
from tests.runtime.topics import send
from tests.runtime.virtual_time import clock
from tests.runtime.world import World


async def exported(world):
    world.start()
    await send(world, cluster("a", 4), subscription("web", 3), subscription("big", 9))
    out = io.BytesIO()
    await tools.export(world.store, out)
    return out.getvalue()


async def test_an_export_imports_to_the_same_checkpoint_under_a_new_version():
    async with World() as world:
        store = MemoryStore()
        summary = await tools.import_(store, io.BytesIO(await exported(world)), Config())
        assert store.sections == {section: entries for section, entries in world.store.sections.items() if entries}
        assert summary == await tools.show(store)
        assert summary.head.events == {0: 3}
        assert summary.head.version != world.store.stored_head.version


async def test_an_import_replaces_a_checkpoint_only_if_told_to():
    async with World() as world:
        export = await exported(world)
        with pytest.raises(InvalidInput, match="stored already"):
            await tools.import_(world.store, io.BytesIO(export), Config())
        summary = await tools.import_(world.store, io.BytesIO(export), Config(), overwrite=True)
        assert world.store.stored_head == summary.head


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda export: b"", "line 1"),
        (lambda export: export[:-10], "is not part of an exported checkpoint"),
        (lambda export: b"".join(export.splitlines(keepends=True)[:-1]), "not whole"),
        (lambda export: export.replace(b'"format":1', b'"format":2'), "format 2"),
        (lambda export: export.replace(b'"notes"', b'"other"'), "unknown sections"),
    ],
)
async def test_a_bad_export_is_refused_and_stores_nothing(spoil, cause):
    async with World() as world:
        store = MemoryStore()
        with pytest.raises(InvalidInput, match=cause):
            await tools.import_(store, io.BytesIO(spoil(await exported(world))), Config())
        assert store.stored_head is None


async def test_verify_names_what_would_keep_the_checkpoint_from_being_used(monkeypatch):
    monkeypatch.setattr(time, "time", clock)
    async with World() as world:
        assert await tools.verify(world.store, world.log, Config()) == ["there is no checkpoint"]
        await exported(world)
        world.running()[0].kill()
        assert await tools.verify(world.store, world.log, Config()) == []
        assert "another Kafka cluster" in (await tools.verify(world.store, world.broker.log("other"), Config()))[0]
        await send(world, cluster("b", 1))
        world.log.topics[Topic.EVENTS][0].delete_before(4)
        assert await tools.verify(world.store, world.log, Config()) == [
            "offsets 3 to 3 of partition 0 of the events topic were deleted"
        ]
        world.store.sections.clear()
        assert await tools.verify(world.store, world.log, Config()) == ["the checkpoint has lost entries"]
