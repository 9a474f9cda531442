"""Clusters, nodes and quotas in words, for tables."""

from collections.abc import Iterator, Mapping, Sequence

from subsched.cli.decisions import some
from subsched.cli.output import count, note
from subsched.cli.table import Row, print_table
from subsched.model.quantity import readable_quantity
from subsched.model.reports import ClusterReport, NodeReport, QuotaReport

ROOM_HEADERS = ("LOAD", "FREE", "EXCESS", "TAINTS")
CLUSTER_HEADERS = ("CLUSTER", "READY", "CORDON", "NODES", "REPLICAS", "STRANDED", *ROOM_HEADERS, "REASON")
NODE_HEADERS = ("CLUSTER", "NODE", "SCHEDULABLE", "REPLICAS", *ROOM_HEADERS)
QUOTA_HEADERS = ("NAMESPACE", "RESOURCE", "USED", "GUARANTEED", "CAP", "BORROWED", "WAITING", "TERMS")


def print_clusters(clusters: Sequence[ClusterReport]) -> None:
    print_table(CLUSTER_HEADERS, [_cluster_row(cluster, whole=len(clusters) == 1) for cluster in clusters])
    note(f"{count(len(clusters), 'cluster')}, {sum(cluster.ready for cluster in clusters):,} ready")


def print_nodes(nodes: Sequence[NodeReport]) -> None:
    print_table(NODE_HEADERS, [_node_row(node, whole=len(nodes) == 1) for node in nodes])
    note(f"{count(len(nodes), 'node')}, {sum(not node.unschedulable for node in nodes):,} schedulable")


def print_quotas(quotas: Sequence[QuotaReport]) -> None:
    print_table(QUOTA_HEADERS, [row for quota in quotas for row in _quota_rows(quota)])
    limited, waiting = sum(quota.has_quota for quota in quotas), sum(quota.waiting for quota in quotas)
    note(f"{count(len(quotas), 'namespace')}, {limited:,} with a quota; {count(waiting, 'subscription')} waiting")


def _cluster_row(cluster: ClusterReport, *, whole: bool) -> Row:
    return (
        cluster.name,
        "yes" if cluster.ready else "silent" if cluster.silent else "no",
        "draining" if cluster.draining_since is not None else "cordoned" if cluster.cordon else "",
        str(cluster.nodes or ""),
        str(cluster.replicas),
        str(cluster.stranded or ""),
        *_room(cluster, whole=whole),
        cluster.cordon.reason if cluster.cordon else "",
    )


def _node_row(node: NodeReport, *, whole: bool) -> Row:
    return node.cluster, node.name, "no" if node.unschedulable else "yes", str(node.replicas), *_room(node, whole=whole)


def _room(place: ClusterReport | NodeReport, *, whole: bool) -> Row:
    def amounts(by_resource: Mapping[str, int], *, round_up: bool) -> str:
        said = (f"{name}={readable_quantity(name, amount, round_up=round_up)}" for name, amount in by_resource.items())
        return some(said, len(by_resource), whole=whole)

    return (
        "-" if place.load is None else f"{place.load:.0%}",
        amounts({name: resource.free for name, resource in place.resources.items()}, round_up=False) or "unlimited",
        amounts(place.excess, round_up=True),
        some(place.taints, len(place.taints), whole=whole),
    )


def _quota_rows(quota: QuotaReport) -> Iterator[Row]:
    ceiling = "" if quota.max_priority is None else f"maxPriority={quota.max_priority}"
    terms = ", ".join(filter(None, (ceiling, "preemptWithin" * quota.preempt_within)))
    if not quota.resources:
        yield quota.namespace, *["-"] * (len(QUOTA_HEADERS) - 2), terms
    for name, one in quota.resources.items():
        amounts = one.used, one.guaranteed, one.cap, one.borrowed, one.waiting
        cells = ("-" if amount is None else readable_quantity(name, amount) for amount in amounts)
        yield quota.namespace, name, *cells, terms
        terms = ""
