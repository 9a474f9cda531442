"""The figures against their targets, on one scale: how many times better or worse than its target each one is."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure as Drawing

from benchmarks.figure import Figure

FARTHEST = 8  # a longer bar is cut here
MET_COLOUR, MISSED_COLOUR = "#2a7ab9", "#d9622b"


def margin(figure: Figure) -> float:
    """Above 1 is better than the target."""
    if figure.target is None or figure.value == figure.target:
        return 1
    good, bad = (figure.value, figure.target) if figure.bound == "at least" else (figure.target, figure.value)
    return min(max(good / bad, 1 / FARTHEST), FARTHEST) if bad else FARTHEST


def draw(figures: Sequence[Figure], path: Path) -> None:
    figures = [figure for figure in figures if figure.target is not None]
    drawing = Drawing(figsize=(11, 0.8 + 0.3 * len(figures)), layout="constrained")
    axes = drawing.subplots()
    rows, margins = range(len(figures)), [margin(figure) for figure in figures]
    colours = [MET_COLOUR if figure.met else MISSED_COLOUR for figure in figures]
    axes.hlines(rows, 1, margins, colors=colours, linewidth=3)
    axes.scatter(margins, rows, c=colours, zorder=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xlim(0.9 / FARTHEST, FARTHEST / 0.9)
    axes.set_xticks([1 / 4, 1, 4], ["4x worse", "target", "4x better"])
    axes.set_ylim(max(len(figures), 1) - 0.5, -0.5)
    axes.set_yticks(rows, [figure.name for figure in figures])
    values = axes.secondary_yaxis("right")
    values.set_ticks(rows, [f"{figure.measured} ({figure.bound} {figure.target:g})" for figure in figures])
    with rc_context({"svg.fonttype": "none"}):  # text stays text, which keeps the file small
        drawing.savefig(path, dpi=90)
