"""A server that `infra up` leaves running is found again by its folder alone."""

import os
import signal
from contextlib import ExitStack

import pytest
from redis import Redis

from infra import RedisServer
from infra import __main__ as commands
from infra.process import is_running, kill_detached


def test_a_detached_server_is_ended_by_its_folder(running, tmp_path):
    with running(RedisServer(tmp_path, ["appendonly yes"])) as server, Redis.from_url(server.url) as client:
        client.set("kept", "1")
        server.stop()
        server.start(detached=True)
        assert is_running(tmp_path)
        assert client.get("kept") == b"1"
        kill_detached(tmp_path)
        assert not is_running(tmp_path)


def test_a_stale_pid_file_is_not_a_running_server(tmp_path):
    (tmp_path / "pid").write_text(str(os.getpid()))
    assert not is_running(tmp_path)


def test_a_server_that_cannot_start_shows_its_log(running, tmp_path):
    with pytest.raises(RuntimeError, match="Bad directive"), running(RedisServer(tmp_path, ["no-such-setting 1"])):
        pass


def test_down_ends_every_broker_and_up_keeps_those_that_run(running, tmp_path, monkeypatch):
    """Any server does for a broker here: they are found by their folders."""
    for name in ("KAFKA", "REDIS", "ENV"):
        monkeypatch.setattr(commands, name, tmp_path / name)
    commands.ENV.write_text("")
    with ExitStack() as stack:
        folders = [commands.REDIS, *(commands.KAFKA / node for node in "123")]
        servers = [stack.enter_context(running(RedisServer(folder))) for folder in folders]
        commands.up(None)
        commands.up(3)
        with pytest.raises(SystemExit, match="running brokers is 3"):
            commands.up(1)
        assert all(map(is_running, folders))
        commands.down()
        for server in servers:
            server.stop()
        assert [server.exit_status for server in servers] == 4 * [-signal.SIGKILL]
    assert not list(tmp_path.iterdir())
