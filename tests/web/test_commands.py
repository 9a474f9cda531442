"""`serve` and `demo`, as processes."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from subsched.web.address import Address
from tests.web.world import cluster, subscription

COMMAND = Path(sys.executable).with_name("subsched")


@contextmanager
def started(*arguments, **variables):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([COMMAND, *arguments], env=os.environ | variables, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_serve_takes_its_settings_from_variables_logs_json_and_ends_cleanly_on_sigterm(tmp_path):
    (tmp_path / "token").write_text("s3cret\n")
    variables = {"EMBEDDED": "true", "HTTP": "127.0.0.1:0", "FLEET": "east,west", "TOKEN_FILE": str(tmp_path / "token")}
    with started("serve", **{f"SUBSCHED_{name}": value for name, value in variables.items()}) as process:
        entries = map(json.loads, process.stderr)
        assert "nothing is kept" in next(entries)["event"]
        url = next(entry["url"] for entry in entries if "url" in entry)
        assert httpx.get(f"{url}/api/v1/status", trust_env=False).status_code == 401

        headers = {"authorization": "Bearer s3cret"}
        with httpx.Client(base_url=f"{url}/api/v1", headers=headers, timeout=90, trust_env=False) as http:
            http.post("/events?fleet=west&wait=true", json={"events": [cluster("a"), subscription("shop/web")]})
            with http.stream("GET", "/decisions?fleet=west&current=true") as stream:
                lines = stream.iter_lines()
                assert json.loads(next(lines))["phase"] == "Scheduled"
                process.send_signal(signal.SIGTERM)
                assert not any(lines)

        assert process.wait(30) == 0
        rest = list(entries)
        assert {entry["level"] for entry in rest} == {"info"}
        assert rest[-1]["event"] == "stopped"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([], 2, "give --kafka HOSTS"),
        (["--embedded", "--fleet", "a/b"], 2, "a fleet's name must be"),
        (["--embedded", "--http", "127.0.0.1:{taken}"], 1, "Address already in use"),
    ],
)
def test_serve_says_in_one_line_why_it_cannot_start(arguments, status, cause):
    with Address("127.0.0.1", 0).listen() as taken:
        arguments = [argument.format(taken=Address.of(taken).port) for argument in arguments]
        with started("serve", *arguments) as process:
            [line] = process.stderr
            assert process.wait(30) == status
    assert cause in line


def test_text_logs_keep_users_text_on_its_line():
    script = (
        "import logging, structlog; from subsched.cli.logs import *; configure_logs(LogFormat.TEXT, LogLevel.INFO);"
        r"structlog.get_logger().info('ours', cause='a\n\x1b[2J'); logging.warning('theirs\n\x1b[2J');"
        "structlog.get_logger().debug('too fine')"
    )
    logged = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr

    assert [r"\n\x1b[2J" in line for line in logged.splitlines()] == [True, True]


def test_the_demo_shows_placing_backing_off_and_waking_and_ends_by_itself():
    with started("demo", "--seconds", "12", "--http", "127.0.0.1:0") as process:
        address = next(line.split()[-1] for line in process.stdout if line.startswith("Dashboard:"))
        assert "<title>subsched</title>" in httpx.get(address, timeout=60, trust_env=False).text
        story = process.stdout.read()
        assert (process.wait(30), process.stderr.read()) == (0, "")

    assert re.search(r"shop/checkout +Scheduled +fleet/eu-1=2, fleet/us-1=4", story)
    assert re.findall(r"backing off for (\d+) s", story) == ["1", "2", "4", "8"]
    assert re.search(r"ml/training +Scheduled +fleet/gpu-1=8", story)
    assert story.endswith("Nothing was kept.\n")
