import json

import pytest

from benchmarks import parked, report, simulate
from benchmarks.figure import Figure
from benchmarks.lab import Lab
from benchmarks.plot import FARTHEST, draw, margin


@pytest.mark.parametrize(
    ("benchmark", "scale", "outcome"),
    [(simulate.overloaded, 0.005, "unschedulable"), (simulate.nodes, 0.02, "preempted")],
)
def test_simulate_decides_every_subscription(tmp_path, benchmark, scale, outcome):
    [figure] = benchmark(Lab(tmp_path, scale, rounds=1))
    assert outcome in figure.detail


def test_heartbeats_make_no_attempt_while_subscriptions_are_parked(tmp_path):
    heartbeats, deletions = parked.parked(Lab(tmp_path, scale=0.005, rounds=1))
    assert heartbeats.value == 0
    assert "with 500 parked" in deletions.detail


@pytest.mark.parametrize(
    ("value", "bound", "target", "met", "times_better"),
    [
        (1.2, "at least", 0.6, True, 2),
        (50, "under", 25, False, 0.5),
        (25, "under", 25, False, 1),
        (0, "at most", 0, True, 1),
        (3, "at most", 0, False, 1 / FARTHEST),
        (0, "at most", 3, True, FARTHEST),
    ],
)
def test_a_figure_is_judged_by_its_bound(value, bound, target, met, times_better):
    figure = Figure("speed", value, "ms", bound, target, "")
    assert (figure.met, margin(figure)) == (met, times_better)


def test_figures_are_written_and_drawn(tmp_path):
    figures = [Figure("latency", 30, "ms", "under", 25, "an echo: 9 ms")]
    report.write_json(figures, 1, tmp_path / "figures.json")
    draw(figures, tmp_path / "figures.svg")
    [row] = json.loads((tmp_path / "figures.json").read_text())["figures"]
    assert (row["value"], row["met"]) == (30, False)
    assert "30 ms (under 25)" in (tmp_path / "figures.svg").read_text()
