"""The manual's walk through a shared GPU fleet."""

import re
import shlex

import pytest

from tests.commands import EXAMPLES, subsched

PAGE = (EXAMPLES.parent / "docs/teams.md").read_text()
STEPS = re.findall(r"^    \$ subsched (.*)\n((?:    \S.*\n)+)", PAGE, re.MULTILINE)


@pytest.mark.parametrize(("command", "shown"), STEPS, ids=[command.split()[0] for command, _ in STEPS])
def test_a_command_prints_what_the_page_shows(command, shown, monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    printed = " ".join(subsched(*shlex.split(command)).out.split())
    assert [line for line in shown.splitlines() if " ".join(line.split()) not in printed] == []
