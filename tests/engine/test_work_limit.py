"""One attempt has a limit on work, which counts only what it really does."""

from subsched.placement.strategies import planner
from tests.scenario import Scenario, cluster, feed, node, replicated, spread, where

ZONES = {"topologySpreadConstraints": [{"topologyKey": "zone"}]}


def test_a_plan_that_runs_out_of_work_says_so_and_keeps_what_runs(monkeypatch):
    fleet = Scenario(*(cluster(f"c{at}", 10**6, zone=f"z{at % 3}") for at in range(9)), spread(3, limits=ZONES))
    before = fleet.placed()
    monkeypatch.setattr(planner, "MAX_WORK", planner.CALL_WORK + 5000)
    fleet.send(spread(1000, limits=ZONES))
    assert (fleet.state(), fleet.placed()) == (("Partial", "ConstraintUnsatisfiable"), before)
    assert "reached its limit of work" in fleet["web"].message


def test_nodes_of_other_clusters_cost_no_work(monkeypatch):
    fleet = Scenario(cluster("a"), cluster("b"), *(node(f"n{at}", 4) for at in range(500)), node("m", 50, of="b"))
    monkeypatch.setattr(planner, "MAX_WORK", planner.CALL_WORK + 10_000)
    fleet.send(spread([feed(1, name=f"f{at}") for at in range(20)], on=[where(name="b")]))
    assert fleet.state() == ("Scheduled", "Scheduled")


def test_the_exact_solver_leaves_the_kernel_enough_work():
    """On every cluster but the first, its feeds fit one by one and not together."""
    names = [f"c{at}" for at in range(300)]
    fleet = Scenario(*map(cluster, names), *(node("n", 8 if name == "c0" else 4, of=name) for name in names))
    fleet.send(replicated([feed(1, 3, name="a"), feed(1, 2, name="b")]))
    assert fleet.state() == ("Partial", "InsufficientCapacity")
    fleet.send(node("n", 8, of="c299"))
    assert fleet["web"].binding_clusters == ["fleet/c0", "fleet/c299"]


def test_a_constraint_with_a_domain_for_each_of_5000_clusters_is_within_it():
    fleet = Scenario(*(cluster(f"c{at}", 4, zone=f"z{at}") for at in range(5000)))
    fleet.send(spread([feed(4000, name="a"), feed(4000, name="b")], limits=ZONES))
    assert fleet.state() == ("Scheduled", "Scheduled")
