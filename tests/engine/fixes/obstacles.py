"""Seeded trials in which one or two things stand in the way of a subscription that would just fit."""

from collections import Counter
from dataclasses import replace

from tests.engine.oracle.generate import DYNAMIC, RACKS, UNITS
from tests.engine.oracle.problem import clusters_of
from tests.engine.oracle.trial import Trial
from tests.scenario import rejection

PRIORITY = 1


def obstructed(shape, seed, log=None):
    """The same arguments give the same trial, so each fix can be tried on one of its own."""
    trial = Trial(seed, shape, grows=seed % 3 == 0, priority=PRIORITY, log=log)
    obstacles = [*ANY_STRATEGY, *LIMITS * (trial.web.strategy in DYNAMIC)]
    obstacles += [_cordon] * 3 * any(place.node for place in trial.fleet.capacity)
    chosen = trial.random.sample(obstacles, trial.random.choice((1, 1, 2)))
    if trial.fleet.racks:
        chosen[0] = trial.random.choice((_node_taints, _one_rack, _one_to_a_node, _one_to_a_node))
    for obstacle in chosen:
        obstacle(trial)
    trial.send(trial.web)
    if trial.held and trial.random.random() < 0.4:
        trial.send_documents(rejection(trial.random.choice(sorted(clusters_of(trial.held))), trial.decision.revision))
    if trial.random.random() < 0.5:
        trial.wait()
    return trial


def _less_room(trial):
    for place in trial.random.choices(sorted(trial.fleet.capacity), k=trial.random.randint(1, 3)):
        capacity = trial.fleet.capacity[place]
        for name in trial.random.sample(sorted(capacity), trial.random.randint(1, 2)):
            capacity[name] = max(UNITS[name], capacity[name] - trial.random.randint(1, 6) * UNITS[name])


def _larger_requests(trial):
    first, *others = trial.web.feeds
    trial.web = replace(trial.web, feeds=(replace(first, cpu_millis=first.cpu_millis + 250), *others))


def _low_quota(trial):
    for name in trial.random.sample(sorted(UNITS), trial.random.randint(1, 2)):
        needed = sum(feed.replicas * feed.request.get(name, 1) for feed in trial.web.feeds)
        trial.fleet.quota[name] = max(UNITS[name], needed - trial.random.randint(1, 3) * UNITS[name])


def _lower_priorities(trial):
    trial.web = replace(trial.web, preempts=False)
    trial.crowd(3, priorities=[PRIORITY - 1])


def _mixed_priorities(trial):
    trial.crowd(5, priorities=[PRIORITY - 1, PRIORITY])


def _taints(trial):
    for cluster in _some_clusters(trial):
        cluster.taint = trial.random.choice(("repair", "repair", "spot"))


def _outage(trial):
    for cluster in _some_clusters(trial):
        cluster.ready = False


def _other_labels(trial):
    for cluster in _some_clusters(trial):
        cluster.labels["env"] = "test"


def _cordon(trial):
    trial.fleet.unschedulable.add(trial.random.choice([place for place in trial.fleet.capacity if place.node]))


def _node_taints(trial):
    trial.fleet.tainted.update(trial.random.choices(sorted(trial.fleet.racks), k=2))
    change_feeds(trial, tolerant=False)


def _one_rack(trial):
    change_feeds(trial, racks=(trial.random.choice(RACKS),))


def _one_to_a_node(trial):
    """One node gets the room of another."""
    change_feeds(trial, one_to_a_node=True)
    emptied, other = trial.random.sample([place for place in trial.fleet.racks if place.cluster == "a"], 2)
    trial.fleet.capacity[other].update(trial.fleet.capacity[emptied])
    trial.fleet.capacity[emptied] = Counter(cpu=1, memory=1)


def change_feeds(trial, **values):
    trial.web = replace(trial.web, feeds=tuple(replace(feed, **values) for feed in trial.web.feeds))


def _small_groups(trial):
    trial.web = replace(trial.web, subscribers=tuple(replace(one, keep=1) for one in trial.web.subscribers))


def _few_clusters(trial):
    trial.web = replace(trial.web, max_clusters=max(trial.web.min_clusters, trial.random.randint(1, 2)))


def _many_clusters(trial):
    trial.web = replace(trial.web, min_clusters=trial.web.max_clusters or len(trial.fleet.clusters))


def _even_zones(trial):
    trial.web = replace(trial.web, max_skews=trial.web.max_skews | {"zone": 1})


def _some_clusters(trial):
    return trial.random.choices(list(trial.fleet.clusters.values()), k=trial.random.randint(1, 2))


ANY_STRATEGY = [
    *[_less_room] * 3,
    _larger_requests,
    _low_quota,
    _lower_priorities,
    _mixed_priorities,
    _taints,
    _outage,
    _other_labels,
    _small_groups,
]
LIMITS = [_few_clusters, _few_clusters, _many_clusters, _many_clusters, _many_clusters, _even_zones]
