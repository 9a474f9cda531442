"""Replay a failure with `python -m tests.engine.fixes.run --replay SHAPE SEED`."""

from collections import Counter
from itertools import product

import pytest

from tests.engine.fixes.obstacles import obstructed
from tests.engine.fixes.run import apply_each
from tests.engine.fixes.wordings import FORMS, UnknownWording, apply
from tests.engine.oracle.generate import SHAPES, UNITS
from tests.engine.oracle.problem import Place

SEEDS = range(100)
FAIR_NUMBER = 10


@pytest.fixture(scope="module")
def applied():
    return [one for shape, seed in product(SHAPES, SEEDS) for one in apply_each(shape, seed)]


@pytest.mark.parametrize("form", FORMS)
def test_each_fix_places_the_subscription(applied, form):
    assert not "\n".join(str(one) for one in applied if form in one.forms and not one.helped)


def test_fixes_of_every_form_are_offered_and_help(applied):
    helped = Counter(form for one in applied if one.helped for form in set(one.forms))
    assert {form: helped[form] for form in FORMS if helped[form] < FAIR_NUMBER} == {}


def test_more_room_is_offered_for_every_shape_and_to_what_is_running(applied):
    helped = [one for one in applied if one.helped and {"cluster", "node"} & {*one.forms}]
    assert {one.shape for one in helped} == set(SHAPES)
    assert sum(one.was_running for one in helped) >= FAIR_NUMBER


def test_shortfalls_in_several_places_are_offered_together(applied):
    assert sum(one.helped and len(one.forms) > 1 for one in applied) >= FAIR_NUMBER


def test_joined_shortfalls_are_all_applied_and_an_unknown_wording_is_refused():
    trial = obstructed("feeds", 1)
    a, b = (trial.fleet.capacity[Place(name)] for name in "ab")
    expected = a + Counter(cpu=1000, memory=3 * UNITS["memory"]), b + Counter(cpu=250)
    assert apply(trial, "fleet/a is 1 cpu and 1.5Gi memory short; fleet/b is 250m cpu short") == ["cluster"] * 2
    assert (a, b) == expected
    with pytest.raises(UnknownWording):
        apply(trial, "fleet/a is 1 cpu short; ask again later")
