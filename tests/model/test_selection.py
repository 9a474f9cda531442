import pytest

from subsched.model.encode import rebalance_of
from subsched.model.errors import InvalidInput
from subsched.model.selection import matching, named, named_or_matching

FLEET = {"x/a": {"region": "us", "gpu": ""}, "x/b": {"region": "eu"}, "y/b": {}, "y/c": {}, "default/c": {}}


@pytest.mark.parametrize(
    ("selector", "found"),
    [
        ("region=us", "x/a"),
        ("region==eu", "x/b"),
        ("region, region != us", "x/b"),
        ("region in (us, eu),!gpu", "x/b"),
        ("region notin (eu),gpu=", "x/a"),
    ],
)
def test_selectors_are_written_as_for_kubectl(selector, found):
    assert matching(FLEET, selector) == [found]


@pytest.mark.parametrize("selector", ["", " ", "region=us,", "=us", "region in ()", "a b", "a>1", "region=ap"])
def test_a_selector_that_is_empty_malformed_or_matches_nothing_is_refused(selector):
    with pytest.raises(InvalidInput, match=r"selector|no cluster matches"):
        matching(FLEET, selector)


def test_a_bare_name_is_resolved_unless_it_is_ambiguous():
    assert named_or_matching(FLEET, ["a", "c", "y/b", "region=us"]) == ["default/c", "x/a", "y/b"]
    with pytest.raises(InvalidInput, match="any of x/b, y/b"):
        named(FLEET, "b")


def test_a_rebalance_is_named_by_its_scope():
    scopes = [([], None), ([], "a"), (["a/b"], None), (["a/b", "a/c"], None), (["a/c", "a/b", "a/c"], None)]
    names = [rebalance_of(*scope).name for scope in scopes]
    assert (len(set(names)), names[-1]) == (4, names[-2])
