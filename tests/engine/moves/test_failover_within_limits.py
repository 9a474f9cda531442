"""A failover under `maxClusters` takes replicas off a healthy cluster only if it cannot be whole otherwise."""

import random
from collections import Counter

import pytest

from tests.scenario import Scenario, binpack, cluster, spread


@pytest.mark.parametrize("divided", [spread, binpack])
def test_healthy_clusters_keep_their_replicas_wherever_that_can_be_whole(divided):
    outcomes = Counter()
    for seed in range(200):
        draw = random.Random(seed)
        most = draw.randint(2, 3)
        sizes = {name: draw.randint(2, 12) for name in "abc"[:most]}
        replicas = sum(sizes.values()) - draw.randint(0, 2)
        web = divided(replicas, limits={"maxClusters": most})
        run = Scenario(*(cluster(name, cpu) for name, cpu in sizes.items()), web, failoverSeconds=10)
        if len(before := run.placed()) < 2:
            continue
        failed = draw.choice(sorted(before))
        sizes |= {name: draw.randint(2, 10) for name in "def"}
        run.send(*(cluster(name, sizes[name]) for name in "def"), cluster(failed, sizes.pop(failed), ready=False))
        run.until(100)

        healthy = Counter({name: count for name, count in before.items() if name != failed})
        others = sorted((cpu for name, cpu in sizes.items() if name not in healthy), reverse=True)
        can_stay = sum(sizes[name] for name in healthy) + sum(others[: most - len(healthy)]) >= replicas
        after = Counter(run.placed())
        if can_stay:
            assert healthy <= after and failed not in after, seed
        elif not healthy <= after:
            assert failed not in after and after.total() == replicas and len(after) <= most, seed
        outcomes[can_stay, healthy <= after] += 1

    assert outcomes[True, True] > 20 and outcomes[False, False] > 2, outcomes
