"""The backup's format, and the checks that come before a restore."""

import io
import os
from pathlib import Path

import pytest

from subsched.cli.private_file import written_whole
from subsched.runtime.backup.file import Section, read_backup, write_backup
from tests.commands import subsched
from tests.runtime.records import cluster, rebalance
from tests.runtime.test_backup import restored

SAMPLES = Path(__file__).parent.parent / "samples"
SAMPLE = (SAMPLES / "backup-v1.jsonl").read_bytes()
LINES = SAMPLE.splitlines(keepends=True)


def opened(data=SAMPLE):
    return read_backup(io.BytesIO(data))


def written(backup):
    write_backup(backup, out := io.BytesIO())
    return out.getvalue()


def with_entry(section, key, value):
    backup, _ = opened()
    backup.sections[section][key] = value
    return written(backup)


async def test_the_frozen_sample_is_served():
    backup, _ = opened()
    assert (all(backup.sections.values()), written(backup)) == (True, SAMPLE)
    async with restored(backup) as world:
        assert sorted(world.news()) == [
            "gone 2 Deleted",
            "spread 2 Scheduled a=2 b=1",
            "web 3 Rejected a=1",
            "web 4 Scheduled a=1 b=1",
        ]


def test_a_copy_with_other_line_breaks_is_the_same_backup():
    assert opened(b"\xef\xbb\xbf" + SAMPLE.replace(b"\n", b"\r\n") + b"\r\n") == opened() == opened(SAMPLE.rstrip())


SPOILED = {
    "not a file that `subsched backup` wrote": [b"", b"\x1f\x8b\xff", (SAMPLES / "checkpoint-1.jsonl").read_bytes()],
    "format 2, and this version reads 1": [SAMPLE.replace(b'"format":1', b'"format":2')],
    "cut short": [SAMPLE[:-9], SAMPLE[:900], b"".join(LINES[:-1]), b"".join(LINES[:3] + LINES[4:])],
    "checksum does not match": [SAMPLE.replace(b"fleet/b", b"fleet/x"), SAMPLE + SAMPLE],
    "repeats a key": [b"".join(LINES[:3] + LINES[2:])],
    "not a decision": [with_entry(Section.DECISIONS, "Subscription/default/web", b"{}")],
    "must be the object's": [with_entry(Section.OBJECTS, "ManagedCluster/fleet/a", cluster("b", 1).value)],
    "not one event": [with_entry(Section.OBJECTS, "Pod/x", b'{"kind": "Pod"}')],
    "another section": [with_entry(Section.OBJECTS, "Rebalance/x", rebalance("x").value)],
}


@pytest.mark.parametrize("cause", SPOILED)
def test_a_bad_file_is_refused(cause, tmp_path):
    for data in SPOILED[cause]:
        (file := tmp_path / "backup").write_bytes(data)
        assert cause in subsched("restore", file, "--dry-run", status=2).err


def test_a_file_is_private_and_replaces_the_last_only_when_it_is_whole(tmp_path):
    (file := tmp_path / "backup").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), written_whole(str(file)) as out:
        out.write(b"half")
        raise KeyboardInterrupt
    assert (os.listdir(tmp_path), file.read_bytes()) == (["backup"], b"old")
    (link := tmp_path / "latest").symlink_to(file)
    with written_whole(str(link)) as out:
        out.write(b"new")
    assert (file.read_bytes(), file.stat().st_mode & 0o777, link.is_symlink()) == (b"new", 0o600, True)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with written_whole(str(pipe)) as out:
            out.write(b"new")
        assert (reader.read(), pipe.is_fifo()) == (b"new", True)
