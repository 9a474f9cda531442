"""The manual's commands are run as they stand, and print what it shows. Those that cannot be run here are parsed."""

import signal

import pytest
import typer.main

from subsched.cli.app import app
from tests.commands import SUBSCHED, Process, install_plugins, serving, subsched
from tests.manual.pages import PAGES, ROOT

# tests/end_to_end/test_procedures.py and test_maintenance.py follow these sections on Kafka and Redis.
FOLLOWED = {"Take a cluster out for maintenance", "Back up", "Restore", "Upgrade", "Change the configuration"}
NEED_KAFKA_OR_REDIS = {"backup", "restore", "dead-letters", "checkpoint"}
NAME_ANOTHER_SERVER = {"--kafka", "--redis", "--server", "--hub"}
RUN_UNTIL_STOPPED = {"watch", "agent"}
ALL_COMMANDS = typer.main.get_command(app)


def runs_here(command):
    name, flags = command.arguments[0], {word.partition("=")[0] for word in command.arguments}
    return not (
        command.section in FOLLOWED
        or command.piped
        or name in {"serve", *NEED_KAFKA_OR_REDIS}
        or flags & NAME_ANOTHER_SERVER
    )


RUN = {page.name: commands for page in PAGES.values() if (commands := list(filter(runs_here, page.commands)))}


def resolve(arguments):
    """The command that the first words name, and the other words."""
    command = ALL_COMMANDS
    while arguments and arguments[0] in getattr(command, "commands", ()):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command, arguments


@pytest.mark.parametrize("page", PAGES.values(), ids=lambda page: page.name)
def test_every_command_parses_and_none_shows_output_that_is_not_checked(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fleet.backup").touch()  # `restore` opens its file while parsing
    for written in page.commands:
        command, rest = resolve(written.arguments)
        assert not hasattr(command, "commands"), written.line
        command.make_context(written.line, list(rest)).close()
        assert runs_here(written) or not written.shown, written.line


@pytest.mark.parametrize("page", PAGES.values(), ids=lambda page: page.name)
def test_a_sentence_names_only_commands_and_flags_that_exist(page):
    for mention in page.mentions:
        command, rest = resolve(mention)
        flags = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
        assert {word for word in rest if word.startswith("-")} <= {"-", *flags}, mention
        assert not (hasattr(command, "commands") and rest and rest[0][0].islower()), mention


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One embedded service, with a fleet for each page."""
    config = tmp_path_factory.mktemp("manual") / "config.yaml"
    config.write_text("settleSeconds: 0.05\n")
    with serving("--embedded", "--config", config, "--fleet", ",".join(RUN)) as url:
        yield url


def output_of(command):
    if command.arguments[0] not in RUN_UNTIL_STOPPED:
        outcome = subsched(*command.arguments, status=1 if "# exits with 1" in command.line else 0)
        return (outcome.err + outcome.out).splitlines()
    with Process(*SUBSCHED, *command.arguments) as process:
        process.expect(*(command.shown[-1].split() if command.shown else ()))
        assert process.finish(signal.SIGTERM) == 0, process.seen
        return process.seen


def not_among(printed, shown):
    """The first shown line that is not part of a later printed one. Columns may be narrower, and the outer ones cut."""
    lines = (" ".join(line.split()) for line in printed)
    return next((line for line in shown if not any(f" {' '.join(line.split())} " in f" {one} " for one in lines)), None)


@pytest.mark.slow
@pytest.mark.parametrize("page", RUN)
def test_a_pages_commands_run_in_order_and_print_what_it_shows(page, server, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("SUBSCHED_SERVER", server)
    monkeypatch.setenv("SUBSCHED_FLEET", page)
    install_plugins(tmp_path, monkeypatch)

    for command in RUN[page]:
        printed = output_of(command)
        assert not_among(printed, command.shown) is None, "\n".join([command.line, *printed])
