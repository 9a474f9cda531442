"""Names are released, requests use up none, and a replay accepts what its leader did."""

import pytest

from subsched.engine import Engine
from subsched.explain.listings import cluster_report
from subsched.explain.verdicts import explain
from subsched.fleet.resources import MAX_COLUMNS
from subsched.model.errors import InvalidInput
from tests.model.builders import WEB, container, deployment, manifest
from tests.scenario import GPU, Scenario, cluster, cordon, deleted, events, feed, node, quota, spread, task

FREE_NAMES = 124  # cpu, memory, storage and pods are always among the 128


def names(prefix, count=FREE_NAMES):
    return {f"example.com/{prefix}{n}": 1 for n in range(count)}


def asking(replicas=1, name="web", cpu=1, *, more=None, **spec):
    return spread([feed(replicas, cpu, more=more or {GPU: 1})], name, **spec)


def crowded(*documents, **config):
    """More names are requested than have columns."""
    return Scenario(task("junk1", 0, more=names("j")), task("junk2", 0, more=names("k")), *documents, **config)


def columns(engine):
    return engine.state.fleet.ledger.table.shape[1]


def test_the_129th_listed_name_is_refused_and_nothing_else_is_lost():
    fleet = Scenario(cluster("a", more=names("r")), spread(2))
    for one_more in cluster("b", more={GPU: 1}), node("n1", more={GPU: 1}):
        with pytest.raises(InvalidInput, match=f"'{GPU}' is past the limit of 128"):
            fleet.send(one_more)
    fleet.send(asking(1, "next", 6, more={"example.com/r123": 1}))
    assert (fleet.placed("next"), len(fleet.history())) == ({"a": 1}, 1)


@pytest.mark.parametrize(
    ("holder", "release"),
    [
        (cluster("a", more=names("r")), deleted(cluster("a"))),
        (cluster("a", more=names("r")), cluster("a")),
        (node("n1", more=names("r")), deleted(node("n1"))),
        (node("n1", more=names("r")), node("n1")),
    ],
)
def test_a_name_is_released_when_nothing_lists_it(holder, release):
    fleet = Scenario(holder, asking())
    fleet.send(release, cluster("gpus", more={GPU: 1}))
    assert fleet.placed() == {"gpus": 1}


def test_a_cluster_may_swap_all_its_names_at_once():
    fleet = Scenario(cluster("a", more=names("r")))
    fleet.send(cluster("a", more=names("s")), asking(more=names("s")))
    assert fleet.placed() == {"a": 1}


def test_a_report_without_allocatable_keeps_its_names():
    fleet = crowded(cluster("a", more={GPU: 1}))
    fleet.send(cluster("a") | {"status": {}}, cluster("b", more=names("r", 100)), asking())
    assert fleet.placed() == {"a": 1}


def junk_of_every_kind(prefix):
    requirements = {"desiredReplicas": 1, "replicaRequirements": container(**names(f"{prefix}i"))}
    return [
        asking(1, f"{prefix}-subscription", more=names(f"{prefix}s")),
        task(f"{prefix}-task", more=names(f"{prefix}t")),
        spread([feed()], "web"),
        manifest("FeedInventory", spec={"feeds": [WEB | requirements]}),
        deployment(containers=[container(**names(f"{prefix}w"))]),
        quota(prefix, **names(f"{prefix}q")),
        node(f"{prefix}-node", of="other", requestedResource=names(f"{prefix}n")),
        {"kind": "KnownCapacity", "cluster": f"fleet/{prefix}", "allocatable": names(f"{prefix}k")},
    ]


def test_no_other_kind_uses_up_the_names_that_a_cluster_needs():
    fleet = Scenario(*junk_of_every_kind("x"), *junk_of_every_kind("y"), asking(1, "train"))
    assert fleet.state("train") == ("Unschedulable", "NoMatchingCluster")
    fleet.send(cluster("a", more={GPU: 1} | names("r", FREE_NAMES - 1)))
    assert (fleet.placed("train"), columns(fleet.engine)) == ({"a": 1}, 129)


@pytest.mark.parametrize("arrival", [cluster("a", more={GPU: 2}), node("n1", more={GPU: 2})])
def test_one_that_asks_for_a_name_that_no_cluster_has_waits_and_is_woken(arrival):
    fleet = crowded(cluster("a"), asking(2))
    assert fleet["web"].message == f"0 of 1 clusters fit: 1 lacks {GPU}"
    assert explain(fleet.engine, "Subscription/shop/web").fixes[0] == f"no cluster or node lists {GPU}"
    fleet.send(arrival)
    assert (fleet.placed(), fleet["web"].time, fleet.engine.stats.missed_wakeups) == ({"a": 2}, 0, 0)


def unlimited(name):
    return cluster(name) | {"status": {}}


def test_what_an_unlimited_cluster_took_counts_once_it_lists_the_name():
    fleet = crowded(unlimited("a"), asking(3))
    fleet.send(cluster("a", more={GPU: 4}), asking(2, "next"))
    assert cluster_report(fleet.engine, "fleet/a").resources[GPU].reserved == 3
    assert (fleet.placed(), fleet.placed("next")) == ({"a": 3}, {})


@pytest.mark.parametrize("quota_first", [True, False])
def test_a_quota_binds_on_a_name_that_no_cluster_lists(quota_first):
    cap, first = quota(**{GPU: 4}), asking(3)
    fleet = crowded(unlimited("a"))
    for document in (cap, first) if quota_first else (first, cap):
        fleet.send(document)
    fleet.send(asking(2, "next"), asking(1, "small"))
    assert (fleet.state("next"), fleet.placed("small")) == (("Unschedulable", "QuotaExceeded"), {"a": 1})


def test_a_surge_still_takes_no_quota_when_its_name_gets_a_column():
    fleet = crowded(unlimited("a"), asking(4))
    fleet.send(unlimited("b"), cordon("a", drain=True))
    assert fleet.placed() == {"a": 4, "b": 1}
    fleet.send(quota(**{GPU: 5}), asking(1, "next"), asking(1, "too-many"))
    assert (fleet.state("next")[0], fleet.state("too-many")[1]) == ("Scheduled", "QuotaExceeded")


def test_replicas_leave_a_cluster_that_lost_a_name_which_has_no_column_any_more():
    fleet = crowded(cluster("a", more={GPU: 2}), asking(2), failoverSeconds=10)
    fleet.send(cluster("a", more={"example.com/other": 1}))
    fleet.send(cluster("b", more={"example.com/third": 1}))
    report = cluster_report(fleet.engine, "fleet/a")
    assert GPU not in fleet.engine.state.fleet.requests.resource_ids
    assert (report.excess, report.resources[GPU].reserved, "" in report.resources) == ({GPU: 2}, 2, False)
    fleet.send(cluster("c", more={GPU: 2}))
    fleet.until(11)
    assert fleet.placed() == {"c": 2}


def test_replicas_do_not_change_in_place_from_one_name_that_their_cluster_lacks_to_another():
    fleet = crowded(unlimited("a"), asking(2))
    fleet.send(cluster("a"), asking(2, more={"example.com/other": 1}))
    assert fleet["web"].message.startswith("the larger requests do not fit, so the old ones stand")
    assert cluster_report(fleet.engine, "fleet/a").excess[GPU] == 2


@pytest.mark.parametrize("kept", [cluster("a", more={GPU: 2}), node("n1", more={GPU: 2})])
def test_a_replay_that_brings_more_names_together_than_there_are_columns_loses_none(kept):
    """Partitions are read one after the other, so every delete may come after every cluster."""
    gone = [cluster(f"c{n}", more=names(f"c{n}-")) for n in range(8)]
    fleet = Scenario(*(document for one in gone for document in (one, deleted(one))), cluster("a"), kept, asking(2))
    rebuilt = Engine(following=True)
    for key, decision in fleet.engine.decisions.items():
        rebuilt.learn(key, decision)
    for event in events(*gone, cluster("a"), kept, asking(2), *map(deleted, gone)):
        rebuilt.apply(event)
        rebuilt.verify(10)
        assert columns(rebuilt) <= MAX_COLUMNS
    rebuilt.lead()
    while rebuilt.verify(10) or rebuilt.drain(10):
        pass
    assert (rebuilt.take_decisions(), rebuilt.state.fleet.limits.shrunk_since) == ([], {})
    assert cluster_report(rebuilt, "fleet/a") == cluster_report(fleet.engine, "fleet/a")


def test_a_rebuild_among_too_many_refused_clusters_keeps_the_names_that_are_requested():
    rebuilt = Engine(following=True)
    refused = [cluster(f"c{n}", more=names(f"a{n}-")) for n in range(8)]
    for event in events(*refused, cluster("z", more={GPU: 2}), asking(2)):
        rebuilt.apply(event)
    rebuilt.lead()
    rebuilt.drain(10)
    assert (rebuilt.phase_counts()["Scheduled"], columns(rebuilt)) == (1, MAX_COLUMNS)
