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
