import json
import re

import pytest

from benchmarks import change, moves, parked, report, simulate, tight
from benchmarks.figure import Figure
from benchmarks.lab import Lab
from benchmarks.plot import FARTHEST, draw, margin
from benchmarks.rig.build import Build


@pytest.mark.parametrize(
    ("benchmark", "scale", "outcome"),
    [
        (simulate.excess, 0.005, "unschedulable"),
        (simulate.overloaded, 0.02, "deleted"),
        (simulate.nodes, 0.02, "preempted"),
    ],
)
def test_simulate_decides_every_subscription(tmp_path, benchmark, scale, outcome):
    [figure] = benchmark(Lab(tmp_path, scale, rounds=1))
    assert outcome in figure.detail


def test_a_target_that_needs_another_build_has_a_verdict_only_with_one(tmp_path):
    [alone] = simulate.running(Lab(tmp_path, 0.002, rounds=1))
    [compared] = simulate.running(Lab(tmp_path, 0.002, rounds=1, against=Build()))
    assert (alone.unit, alone.met, alone.wanted) == ("x baseline", None, "")
    assert compared.wanted == "at least 5 x the other build"
    assert compared.detail.count(" decisions ") == 2


def test_a_change_is_costed_at_two_sizes(tmp_path):
    [figure] = change.change(Lab(tmp_path, 0.005, rounds=1))
    assert re.fullmatch("100 changes: .* decisions with 500; .* decisions with 50", figure.detail)


@pytest.mark.parametrize("benchmark", [moves.drain, moves.failback])
def test_moved_replicas_are_counted_against_the_least(tmp_path, benchmark):
    _, moved = benchmark(Lab(tmp_path, 0.003, rounds=1))
    assert moved.value >= 1


def test_tight_problems_are_counted_with_and_without_slack(tmp_path):
    figures = list(tight.tight(Lab(tmp_path, 0.03, rounds=1)))
    assert [(figure.target, figure.detail[:5]) for figure in figures] == [(0, "of 18"), (6, "of 18")]
    assert all(figure.value < 18 for figure in figures)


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
    figures = [
        Figure("latency", 30, "ms", "under", 25, "an echo: 9 ms"),
        Figure("compile", 9, "s", "at most", None, ""),
    ]
    report.write_json(figures, 1, tmp_path / "figures.json")
    draw(figures, tmp_path / "figures.svg")
    row, unjudged = json.loads((tmp_path / "figures.json").read_text())["figures"]
    assert (row["value"], row["met"]) == (30, False)
    assert unjudged["met"] is None
    assert "30 ms (under 25)" in (tmp_path / "figures.svg").read_text()
