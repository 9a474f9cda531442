"""A server that `infra up` leaves running is found again by its folder alone."""

import os

import pytest
from redis import Redis

from infra import RedisServer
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
