from operator import attrgetter

import pytest

from subsched.queue import PriorityQueue, orders
from tests.queue.items import Job, drain, filled

JOBS = [
    Job("a", priority=0, namespace="big", total_request=(500, 10)),
    Job("b", priority=5, namespace="big", has_tolerations=True, total_request=(100, 90)),
    Job("c", priority=5, namespace="small", has_affinity=True, total_request=(600, 0)),
    Job("d", priority=-1, namespace="small", pinned=True, has_affinity=True, has_tolerations=True),
]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("priority", "bcad"),
        ("fifo", "abcd"),
        ("greed", "dbca"),
        ("affinity", "cdab"),
        ("toleration", "bdac"),
        ("fair", "cdab"),
        (["priority", "affinity"], "cbad"),
        (["priority", "fair"], "cbad"),
        (["fair", "priority"], "cdba"),
        (["fifo", "priority"], "abcd"),
        (["affinity", "fifo", "toleration"], "cdab"),
        ([], "abcd"),
    ],
)
def test_named_orders(names, expected):
    order = orders.named(names, totals=lambda: (1000, 100), share_of={"big": 0.5, "small": 0.1}.get)
    assert "".join(drain(filled(PriorityQueue(order), *JOBS))) == expected


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        (["toleration", "priority"], "bdca"),
        (attrgetter("priority"), "dabc"),
        (lambda job: [job.priority], "dabc"),
        (lambda a, b: a.priority < b.priority, "dabc"),
        (orders.chain(lambda a, b: a.priority < b.priority, "affinity"), "dacb"),
        (orders.chain(orders.chain("affinity", "fifo"), "toleration"), "cdab"),
    ],
)
def test_names_key_functions_and_comparators(order, expected):
    queue = filled(PriorityQueue(), *JOBS)
    queue.reorder(order)
    assert "".join(drain(queue)) == expected


@pytest.mark.parametrize(
    ("name", "cause"), [("lifo", "unknown order 'lifo'"), ("greed", "totals"), ("fair", "share_of")]
)
def test_an_unusable_name_is_refused(name, cause):
    with pytest.raises(ValueError, match=cause):
        PriorityQueue(name)


@pytest.mark.parametrize(("amount", "total", "expected"), [(1, 4, 0.25), (0, 0, 0), (3, 0, 1), (8, 4, 2)])
def test_share(amount, total, expected):
    assert orders.share(amount, total) == expected


def test_greed_follows_new_totals_after_reorder():
    totals = [1000, 100]
    queue = filled(PriorityQueue(orders.by_greed(lambda: totals)), *JOBS)
    totals[1] = 100_000
    queue.reorder(queue.order)
    assert drain(queue) == ["d", "c", "a", "b"]


def test_fair_takes_turns_without_ranking_every_item_again():
    shares, asked = {"x": 0, "y": 0}, []

    def share_of(namespace):
        asked.append(namespace)
        return shares[namespace]

    jobs = [Job(f"{namespace}{number}", namespace=namespace) for namespace in "xy" for number in range(100)]
    queue = filled(PriorityQueue(orders.by_fair_share(share_of)), *jobs)
    served = ""
    while queue.active_count:
        namespace = queue.pop_nowait().namespace
        served += namespace
        shares[namespace] += 1
        queue.share_changed(namespace)
    assert served == "xy" * 100
    assert len(asked) <= 2 * len(jobs)
