import re
import sys

import pytest

from subsched.cli.decisions import spread
from subsched.cli.table import print_table


def test_columns_line_up_and_an_empty_one_is_left_out(capsys):
    print_table(("NAME", "NOTE", "PHASE"), [("a", "", "Scheduled"), ("longer", "", "Partial")])
    assert capsys.readouterr().out == "NAME    PHASE\na       Scheduled\nlonger  Partial\n"


def test_a_row_is_one_line_and_a_long_cell_widens_no_other_row(capsys):
    print_table(("NAME", "PHASE"), [("x" * 500, "Partial"), ("two\nlines", "Scheduled")])
    _, long, short = capsys.readouterr().out.splitlines()
    assert long == "x" * 500 + "  Partial"
    assert short.split() == ["two\\nlines", "Scheduled"]
    assert len(short) < 80


def test_a_placement_on_thousands_of_clusters_is_cut_short():
    assert spread({f"c{n}": 1 for n in range(5000)}) == "c0=1, c1=1, c2=1, c3=1, +4,996 more"


@pytest.mark.parametrize(
    ("width", "lines"),
    [
        (80, ["NAME  PLACEMENT             MESSAGE", "web   fleet/a=1, fleet/b=2  one cluster lacks cpu"]),
        (40, ["NAME  PLACEMENT", "web   fleet/a=1, fleet/b=2", "    one cluster lacks cpu"]),
        (25, ["NAME  PLACEMENT", "web   fleet/a=1,", "      fleet/b=2", "    one cluster lacks cpu"]),
        (12, ["NAME  PLACEMENT             MESSAGE", "web   fleet/a=1, fleet/b=2  one cluster lacks cpu"]),
    ],
)
def test_a_narrow_terminal_wraps_lists_and_messages_but_never_a_name(capsys, monkeypatch, width, lines):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("TERM", "xterm")
    print_table(("NAME", "PLACEMENT", "MESSAGE"), [("web", "fleet/a=1, fleet/b=2", "one cluster lacks cpu")])
    shown = re.sub(r"\x1b\[\d*m", "", capsys.readouterr().out)
    assert [line.rstrip() for line in shown.splitlines()] == lines
