"""What only a real process shows: its imports, terminals, pipes and signals."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version

import pytest
import typer.main

from subsched.cli.app import app
from tests.commands import SUBSCHED, Process, cluster, subsched, subscription, write_events

KERNELS = {"numba", "numpy", "subsched.engine", "subsched.placement", "subsched.fleet"}
LIST_MODULES = """
import sys
from subsched.cli import main
try:
    main(sys.argv[1:])
finally:
    print(*sys.modules, file=sys.stderr)
"""


def modules_loaded_by(*arguments):
    ran = subprocess.run([sys.executable, "-c", LIST_MODULES, *arguments], capture_output=True, text=True)
    return set(ran.stderr.split())


def on_a_terminal(*arguments):
    """All that the command sends to a terminal."""
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "200", "NO_COLOR": ""}
    with (
        subprocess.Popen([*SUBSCHED, *arguments], stdout=theirs, stderr=theirs, env=env),
        open(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux says that the other side has closed
            while chunk := screen.read(1 << 16):
                shown += chunk
    return shown.decode()


@pytest.fixture
def nobody():
    """An address of ours at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_help_loads_nothing_heavy():
    loaded = modules_loaded_by("--help")
    assert "subsched.cli.app" in loaded
    assert not loaded & {*KERNELS, "aiokafka", "redis", "httpx", "rich", "yaml", "anyio"}


@pytest.mark.parametrize(("flag", "library"), [("--server", "httpx"), ("--kafka", "aiokafka")])
def test_a_client_loads_no_kernel(flag, library, nobody, tmp_path):
    loaded = modules_loaded_by("apply", "-f", write_events(tmp_path / "a.jsonl", cluster("shop/a")), flag, nobody)
    assert library in loaded
    assert not loaded & KERNELS


def test_simulate_loads_no_client(tmp_path):
    loaded = modules_loaded_by("simulate", write_events(tmp_path / "a.jsonl", subscription("shop/web")), "-o", "jsonl")
    assert "subsched.engine" in loaded
    assert not loaded & {"aiokafka", "redis", "httpx", "rich"}


def test_a_service_that_is_away_is_one_line(nobody):
    [line] = subsched("get", "--server", nobody, status=1).err.splitlines()
    assert line.startswith(f"error: cannot reach a scheduler at {nobody}")
    assert "SUBSCHED_SERVER" not in line


@pytest.mark.parametrize("command", ["get", "get clusters", "explain shop/web", "drain fleet/a --dry-run"])
def test_where_the_default_address_is_away_the_error_says_how_to_give_another(command, nobody, monkeypatch):
    monkeypatch.setattr("subsched.client.http.DEFAULT_SERVER", nobody)
    [line] = subsched(*command.split(), status=1).err.splitlines()
    assert line.startswith(f"error: cannot reach a scheduler at {nobody}")
    assert line.endswith("; if it listens elsewhere, set SUBSCHED_SERVER")


def test_a_terminal_gets_progress_and_colour_but_no_markup_or_escapes_from_users(tmp_path):
    tainted = {**cluster("shop/a"), "spec": {"taints": [{"key": "\x1b]0;owned\x07\x9b31m", "effect": "NoSchedule"}]}}
    events = write_events(tmp_path / "a.jsonl", tainted, subscription("shop/[bold]:smile:"))
    shown = on_a_terminal("plan", events)
    assert "Loading the scheduler" in shown
    assert "\x1b[31mUnschedulable" in shown
    assert "shop/[bold]:smile:" in shown
    assert "owned" in shown
    assert not {"\x07", "\x9b"} & set(shown)


def test_errors_spell_out_escapes(tmp_path):
    assert "\\x1b[2J\\n.yaml" in subsched("validate", tmp_path / "\x1b[2J\n.yaml", status=2).err


def test_a_closed_pipe_ends_quietly(tmp_path):
    events = write_events(tmp_path / "a.jsonl", *(subscription(f"shop/s{n}") for n in range(2000)))
    command = [*SUBSCHED, "simulate", events, "-o", "jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["revision"] == 1
        process.stdout.close()
        assert process.stderr.read() == b""


def test_ctrl_c_ends_quietly():
    with Process(*SUBSCHED, "validate", "-") as process:
        process.write('{"kind": "Task"}\n')
        process.expect("error: standard input")
        assert process.finish(signal.SIGINT) == 130
        assert "Traceback" not in "".join(process.seen)


def test_version():
    assert subsched("--version").out == f"subsched {version('subsched')}\n"


def test_the_shell_completes_commands(monkeypatch):
    for name, value in {"_SUBSCHED_COMPLETE": "complete_bash", "COMP_WORDS": "subsched wh", "COMP_CWORD": "1"}.items():
        monkeypatch.setenv(name, value)
    assert subsched().out.split() == ["what-if"]


def test_each_flag_has_its_variable():
    def commands(group):
        for command in group.commands.values():
            yield from commands(command) if hasattr(command, "commands") else [command]

    parameters = [parameter for command in commands(typer.main.get_command(app)) for parameter in command.params]
    variables = {p.opts[0]: p.envvar for p in parameters if p.param_type_name == "option"}
    assert variables["--wait-placed"] == "SUBSCHED_WAIT_PLACED"
    assert all(variables.values())


def with_closed(redirections, *arguments):
    return subprocess.run(["sh", "-c", f'"$@" {redirections}', "sh", *SUBSCHED, *arguments], capture_output=True)


@pytest.mark.parametrize("command", ["apply -f - --server", "checkpoint import - --redis"])
def test_reading_a_closed_standard_input_is_bad_input(command, nobody):
    ran = with_closed("<&-", *command.split(), nobody)
    assert (ran.returncode, ran.stderr) == (2, b"error: standard input is closed, so - cannot be read\n")


def test_closed_streams_do_not_fail_a_command_that_can_do_without(tmp_path):
    assert with_closed("<&- >&- 2>&-", "validate", write_events(tmp_path / "a.jsonl", cluster("x/a"))).returncode == 0


def test_delete_does_not_pass_over_files_that_are_given_beside_names(tmp_path, nobody):
    path = write_events(tmp_path / "a.jsonl", cluster("x/a"))
    assert "either" in subsched("delete", "cluster", "x/b", "-f", path, "--server", nobody, status=2).err
