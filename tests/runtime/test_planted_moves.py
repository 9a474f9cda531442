"""Each check on moves, room and causes catches a fault that is planted in the scheduler."""

import pytest
from msgspec.structs import replace

from chaos.rules.promise import BrokenPromise
from subsched.engine import Engine, publishing
from subsched.engine.moves import in_step, pacing
from subsched.engine.moves.turns import Turns
from subsched.fleet import limits
from subsched.fleet.capacity import Capacities
from subsched.fleet.clusters import Clusters
from subsched.fleet.placements import CLUSTER
from subsched.model.decision import Cause
from subsched.model.objects import Rebalance
from subsched.placement.moves import steps, targets
from subsched.placement.moves.relocation import released
from subsched.placement.problem import Outcome
from subsched.placement.solve import settle
from subsched.runtime.ingest import Ingest
from tests.runtime import records, traffic
from tests.runtime.simulation import simulate

MAX_SEEDS = 200


def steps_of_any_size(patch):
    patch(steps, "step_size", lambda replicas, percent: replicas)


def removing_before_adding(patch):
    def start(pacer, step, cause, gained=None):
        return Outcome(steps.without(pacer._problem.held, step[1]), pacer._problem.divided_by, cause=cause)

    patch(pacing._Pacer, "_start", start)


def no_wait_for_new_replicas(patch):
    patch(in_step, "starting", lambda *_: {})


def a_turn_for_everyone(patch):
    patch(Turns, "_has_room", True)


def never_read_as_when_needed(patch):
    def render(**wish):
        return records.subscription(**wish | {"moves": wish["moves"].replace("Never", "WhenNeeded")})

    patch(traffic, "subscription", render)


def _off_its_first_cluster(problem, *_):
    first = problem.profile.fleet.clusters.mask(problem.held.cells[CLUSTER, :1])
    elsewhere = replace(problem.as_held(), candidates=problem.candidates.without(first, targets.UNSTABLE))
    return settle(released(elsewhere, first)).placement


def a_rebalance_that_is_never_content(patch):
    patch(targets, "rebalanced", _off_its_first_cluster)


def a_drain_that_takes_no_step(patch):
    patch(pacing._Pacer, "_drain", lambda pacer: None)


def no_causes(patch):
    patch(publishing, "cause_of", lambda *_: None)


def a_drain_called_a_failover(patch):
    patch(pacing._Pacer, "_drain_cause", lambda pacer, leaving: Cause("Failover", pacer._first_name(leaving)))


def a_cordon_taken_for_a_drain(patch):
    put = Clusters.put_cordon
    patch(Clusters, "put_cordon", lambda it, row, new, now: put(it, row, new and replace(new, drain=True), now))


def cordons_ignored(patch):
    patch(Clusters, "put_cordon", lambda *_: None)


def rebalances_answered_again_on_replay(patch):
    apply, lead = Engine.apply, Ingest.lead
    asked = {}

    def remember(engine, event):
        if isinstance(event.object, Rebalance):
            asked[event.key] = event
        apply(engine, event)

    def lead_and_repeat(ingest):
        lead(ingest)
        for event in asked.values():
            apply(ingest._replica.engine, event)

    patch(Engine, "apply", remember)
    patch(Ingest, "lead", lead_and_repeat)
    return asked.clear


def usage_reports_taken_as_prompt(patch):
    patch(limits, "foreign_load", lambda usage, reserved, young, last: max(0, usage - reserved))


def capacity_forgotten_without_allocatable(patch):
    report = Capacities.report
    patch(Capacities, "report", lambda it, row, listed, at: report(it, row, listed, at) if listed else it.forget(row))


def failover_to_the_first_back(patch):
    put = Clusters.put

    def put_as_long_ready(clusters, row, new, now):
        return put(clusters, row, new, now - 1000 * bool(new and new.ready))

    patch(Clusters, "put", put_as_long_ready)


def history_without_the_last_of_a_batch(patch):
    take = Engine.take_history
    patch(Engine, "take_history", lambda engine: take(engine)[:-1])


CAUGHT_AS = {
    steps_of_any_size: "more than a step above the desired count",
    removing_before_adding: "a move went below the desired count",
    no_wait_for_new_replicas: "a step ended before its replicas had started",
    a_turn_for_everyone: "moves at once",
    never_read_as_when_needed: "moved under Never",
    a_rebalance_that_is_never_content: "never quiet",
    a_drain_that_takes_no_step: "a drain is unfinished",
    no_causes: "a change without a cause",
    a_drain_called_a_failover: "an untrue Failover",
    a_cordon_taken_for_a_drain: "an untrue Drain",
    cordons_ignored: "a closed cluster gains replicas",
    rebalances_answered_again_on_replay: "a Rebalance is repeated",
    usage_reports_taken_as_prompt: "is over-committed",
    capacity_forgotten_without_allocatable: "is over-committed",
    failover_to_the_first_back: "has only just returned",
    history_without_the_last_of_a_batch: "the history disagrees",
}


@pytest.mark.parametrize("plant", CAUGHT_AS)
def test_a_planted_fault_is_caught_by_its_own_check(plant, monkeypatch):
    reset = plant(monkeypatch.setattr) or (lambda: None)

    def complaint(seed):
        reset()
        try:
            simulate(seed)
        except BrokenPromise as broken:
            return str(broken)
        return ""

    assert any(CAUGHT_AS[plant] in complaint(seed) for seed in range(MAX_SEEDS))
