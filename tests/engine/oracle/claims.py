"""What the oracle claims of the scheduler. Each judge yields a claim that applies, and how it is broken or None."""

from collections import Counter
from dataclasses import replace

from tests.engine.oracle import rules, wire
from tests.engine.oracle.problem import REPLICATION, clusters_of, shown
from tests.engine.oracle.search import find, find_by_moving, find_more

VALID = "a placement meets every rule"
STAYS = "what runs stays put, unless it has outgrown its clusters"
MOVES = "what can be whole only by moving is made whole"
FEWEST = "it moves as few replicas as would do"
FOUND = "a placement that exists is found"
FULL = "a partial placement takes all that fits"
NOMINATED = "it is nominated if it fits with lower priorities gone"
PLACED = "a nominee is placed after its grace period"
LOWER = "victims have a lower priority"
NEEDED = "nobody is evicted if it fits as things are"
LEVELS = "no priority is hit if lower ones suffice"
USED = "no victim could run beside the nominated placement"
SPARED = "no victim could be spared by another placement"


def judge_placement(problem, decision):
    """`problem` is how things stood before the decision, which involves no victims."""
    subscription, placement = problem.subscription, wire.placement_of(decision)
    yield from judge_rules(problem, decision)
    if witness := find(problem):
        yield FOUND, _unless(decision.phase == "Scheduled", f"{decision.reason}, although {shown(witness)} fits")
    elif problem.held and (witness := find_by_moving(problem)):
        yield MOVES, _unless(decision.phase == "Scheduled", f"{decision.reason}, although {shown(witness)} fits")
        if decision.phase == "Scheduled":
            moved, least = (problem.held - placement).total(), (problem.held - witness).total()
            yield FEWEST, _unless(moved <= least, f"it moved {moved}, and {least} would do: {shown(witness)}")
    # The rules do not say which clusters a short sub-group keeps, nor whether to save replicas for `minClusters`.
    is_open = subscription.grouped or subscription.min_clusters
    if decision.phase != "Scheduled" and not is_open and (placement or subscription.strategy == REPLICATION):
        more = find_more(replace(problem, held=placement))
        yield FULL, more and f"{shown(more - placement)} fits too"


def judge_rules(problem, decision):
    placement = wire.placement_of(decision)
    faults = rules.faults(problem, placement, whole=decision.phase == "Scheduled")
    if clusters_of(placement) != set(map(wire.last_name, decision.binding_clusters)):
        faults.append("bindingClusters")
    if (decision.phase == "Unschedulable") == bool(placement):
        faults.append("phase")
    yield VALID, _unless(not faults, f"{shown(placement)} breaks: {', '.join(faults)}")
    if problem.held:
        stays = placement >= problem.held or _has_outgrown(problem, decision)
        yield STAYS, _unless(stays, f"{shown(problem.held - placement)} left")


def judge_need(problem, decision, neighbours):
    """Whether it should have preempted. `neighbours` pairs each other subscription with what it held."""
    if witness := find(problem) or find_by_moving(problem):
        yield NEEDED, _unless(not decision.nomination, f"{shown(witness)} fits")
    elif witness := find(_without(problem, _below(neighbours, problem.subscription.priority))):
        yield NOMINATED, _unless(decision.nomination, f"{decision.reason}, although {shown(witness)} would fit")


def judge_victims(problem, decision, neighbours, losses):
    """`losses` pairs each victim with the replicas that it lost to the nomination in `decision`."""
    running = wire.placement_of(decision)
    promised, freed = running + wire.nomination_of(decision), _without(problem, losses)
    faults = rules.faults(freed, promised, whole=True)
    yield VALID, _unless(not faults, f"the nomination {shown(promised)} breaks: {', '.join(faults)}")
    yield STAYS, _unless(running >= problem.held, f"{shown(problem.held - running)} left")
    for victim, lost in losses:
        left = next(held for other, held in neighbours if other is victim) - lost
        is_torn = victim.strategy == REPLICATION and clusters_of(left) & clusters_of(lost)
        yield VALID, _unless(not is_torn, f"{victim.name} lost only part of a cluster")
    if not losses:
        yield NEEDED, "it is nominated without a victim"
        return

    highest = max(victim.priority for victim, _ in losses)
    yield LOWER, _unless(highest < problem.subscription.priority, f"one has priority {highest}")
    # Replicas that it took before it preempted are running, so no alternative may move them.
    problem, freed = replace(problem, held=running), replace(freed, held=running)
    if lower := _below(neighbours, highest):
        witness = find(_without(problem, lower))
        yield LEVELS, witness and f"{shown(witness)} needs no victim of priority {highest}"
    for victim, lost in losses:
        for piece in _pieces(victim, lost):
            spared, who = replace(freed, others_load=freed.others_load + victim.load(piece)), victim.name
            yield USED, _unless(rules.faults(spared, promised, whole=True), f"{who} could keep {shown(piece)}")
            witness = find(spared)
            yield SPARED, witness and f"{who} could keep {shown(piece)} beside {shown(witness)}"


def _has_outgrown(problem, decision):
    is_said = decision.phase == "Scheduled" and decision.cause.what == "Outgrown"
    return is_said and problem.subscription.moves and problem.subscription.strategy != REPLICATION and not find(problem)


def _pieces(victim, lost):
    """The least that can be given back: a replica, or under Replication a cluster."""
    if victim.strategy != REPLICATION:
        return [Counter([cell]) for cell in lost]
    return [Counter({at: n for at, n in lost.items() if at[1].cluster == name}) for name in sorted(clusters_of(lost))]


def _below(neighbours, priority):
    return [(other, held) for other, held in neighbours if other.priority < priority]


def _without(problem, evicted):
    """Evictions make room, and never quota."""
    freed = sum((other.load(placement) for other, placement in evicted), Counter())
    return replace(problem, others_load=problem.others_load - freed)


def _unless(holds, complaint):
    return None if holds else complaint
