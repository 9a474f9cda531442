"""What happens to the subscription under test. Each story plays a trial, and yields the verdicts of `claims`."""

from dataclasses import replace
from functools import partial
from operator import setitem

from tests.engine.oracle import claims, wire
from tests.engine.oracle.generate import UNITS
from tests.engine.oracle.trial import Trial

PRIORITY = 3


def arrives(trial):
    yield from _judged(trial, partial(trial.send, trial.web))
    yield from _judged_retries(trial)


def waits(trial):
    """It is parked, and what stands in its way goes one thing at a time. No retry is left to hide a missed wake-up."""
    reliefs = _squeeze(trial)
    trial.crowd(trial.random.randint(1, 4), priorities=[PRIORITY])
    reliefs += [partial(_withdraw, trial, other) for other in trial.neighbours]
    trial.random.shuffle(reliefs)
    yield from _judged(trial, partial(trial.send, trial.web))
    for relief in reliefs:
        yield from _judged_retries(trial)
        if trial.decision.phase == "Scheduled":
            return
        for step in relief():
            yield from _judged(trial, step)


def preempts(trial):
    for capacity in trial.fleet.capacity.values():
        extra = trial.random.choice((0, 0, 2, 4))  # room for neighbours that it cannot evict, or need not
        capacity.update({name: extra * UNITS[name] for name in capacity})
    trial.crowd(trial.random.randint(4, 10), priorities=[0, 0, 0, 1, 1, 1, 2, 2, 2, PRIORITY, PRIORITY + 1])
    problem, neighbours = trial.problem(), [(other, trial.placements[other.name]) for other in trial.neighbours]
    decisions = trial.send(trial.web)
    decision, losses = trial.decision, _losses(neighbours, decisions)
    yield from claims.judge_need(problem, decision, neighbours)
    if not decision.nomination:
        yield claims.VALID, "it has victims, and no nomination" if losses else None
        yield from claims.judge_placement(problem, decision)
        return
    yield from claims.judge_victims(problem, decision, neighbours, losses)

    running, grace = trial.held, trial.scenario.config.preemption_grace_seconds
    trial.wait(grace - 1)
    yield claims.VALID, "it took room before its victims had stopped" if trial.held != running else None
    trial.wait(1)
    yield claims.PLACED, None if trial.decision.phase == "Scheduled" else f"it is {trial.decision.reason}"
    yield from claims.judge_rules(replace(trial.problem(), held=running), trial.decision)


# By name: the story, and whether a smaller version of the subscription runs when it starts.
STORIES = {
    "arrives": (arrives, False),
    "grows": (arrives, True),
    "waits": (waits, False),
    "waits-to-grow": (waits, True),
    "preempts": (preempts, False),
    "preempts-to-grow": (preempts, True),
}


def play(story, shape, seed, log=None):
    """By each claim that applied: how it was first broken, or None if it held."""
    tell, grows = STORIES[story]
    verdicts = {}
    for claim, complaint in tell(Trial(seed, shape, grows=grows, priority=PRIORITY, log=log)):
        verdicts[claim] = verdicts.get(claim) or complaint
        if complaint and log:
            log(f"# BROKEN: {claim}: {complaint}")
    return verdicts


def _judged(trial, step):
    held = trial.held
    step()
    yield from claims.judge_placement(replace(trial.problem(), held=held), trial.decision)


def _judged_retries(trial):
    problem = trial.problem()
    if trial.wait():
        yield from claims.judge_rules(problem, trial.decision)


def _squeeze(trial):
    """Take a little from the fleet. Each of the reliefs that it returns gives the steps that put one thing back."""
    fleet, random, reliefs = trial.fleet, trial.random, []
    place, resource = random.choice(sorted(fleet.capacity)), random.choice(("cpu", "memory"))
    cuts = [(fleet.capacity[place], resource, trial.web.load(trial.held)[place, resource])]
    cuts += [(fleet.quota, name, trial.web.cost(trial.held)[name]) for name in fleet.quota]
    for amounts, name, floor in cuts:
        if random.random() < 0.5:
            reliefs.append(partial(_put_back, trial, partial(setitem, amounts, name, amounts[name])))
            amounts[name] = max(floor, amounts[name] - random.randint(1, 4) * UNITS[name])
    if place.node and place not in fleet.unschedulable and random.random() < 0.5:
        fleet.unschedulable.add(place)
        reliefs.append(partial(_put_back, trial, partial(fleet.unschedulable.remove, place)))
    if place in fleet.racks and place not in fleet.tainted and random.random() < 0.5:
        fleet.tainted.add(place)
        reliefs.append(partial(_put_back, trial, partial(fleet.tainted.remove, place)))
    return reliefs


def _put_back(trial, change):
    change()
    yield trial.send


def _withdraw(trial, other):
    """A neighbour scales down, and is then deleted."""
    yield partial(trial.send, replace(other, feeds=tuple(replace(feed, replicas=1) for feed in other.feeds)))
    yield partial(trial.delete, other.name)


def _losses(neighbours, decisions):
    """A victim may be placed elsewhere in the same instant, so its first decision is the one that tells."""
    first = {wire.last_name(decision.subscription): decision for decision in reversed(decisions)}
    after = {name: wire.placement_of(decision) for name, decision in first.items()}
    return [(other, lost) for other, held in neighbours if (lost := held - after.get(other.name, held))]
