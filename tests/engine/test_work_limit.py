"""One attempt has a limit on work, which counts only what it really does."""

import numpy as np

from subsched.explain import fixes
from subsched.explain.verdicts import explain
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


def work_of(fleet, action):
    before = fleet.engine.state.work_done()
    action()
    return fleet.engine.state.work_done() - before


def test_a_replica_costs_far_less_than_a_look_at_each_cluster_whose_label_is_its_own():
    fleet = Scenario(*(cluster(f"c{at}", 1000, zone=f"z{at % 10}", site=f"s{at}") for at in range(2000)))
    limits = {"topologySpreadConstraints": [{"topologyKey": "zone"}, {"topologyKey": "site"}]}
    assert work_of(fleet, lambda: fleet.send(spread(200_000, limits=limits))) < planner.MAX_WORK // 4
    assert set(fleet.placed().values()) == {100}


def test_work_grows_with_the_resources_that_are_requested():
    many = {f"x.io/r{at}": 1 for at in range(100)}
    fleet = Scenario(*(cluster(f"c{at}", more=many) for at in range(500)))
    plain = work_of(fleet, lambda: fleet.send(spread([feed(1)], "plain")))
    assert work_of(fleet, lambda: fleet.send(spread([feed(1, more=many)]))) > plain + 100 * 500


def test_explain_begins_no_trial_that_its_budget_has_no_room_for(monkeypatch):
    fleet = Scenario(*(cluster(f"c{at}", 1) for at in range(100)), spread(101))
    assert explain(fleet.engine, "Subscription/shop/web").fixes[0].endswith("is 1 cpu short")
    monkeypatch.setattr(fixes, "OPTIONAL_WORK", 1000)
    assert explain(fleet.engine, "Subscription/shop/web").fixes == [
        "add room, or a cluster that its subscribers select"
    ]


def test_opening_a_view_of_the_ledger_copies_no_other():
    fleet = Scenario(cluster("a"), spread(1))
    ledger = fleet.engine.state.fleet.ledger
    table, first = ledger.table, ledger.without_lower(1)
    ledger.without_lower(2)
    assert np.shares_memory(table, ledger.table)
    assert np.shares_memory(first, ledger.without_lower(1))
