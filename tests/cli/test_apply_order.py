"""What `apply` sends first."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

from subsched.cli import changes
from tests.commands import cluster, subsched, subscription, write_events


def test_subscriptions_go_after_what_they_read(tmp_path, monkeypatch):
    sends = []

    async def send(events):
        sends.append([event.key for event in events])

    @asynccontextmanager
    async def open_client(*_):
        yield SimpleNamespace(send=send)

    monkeypatch.setattr(changes, "open_client", open_client)
    job, rebalance = {"kind": "Job", "metadata": {"name": "train"}}, {"kind": "Rebalance", "name": "once"}
    path = write_events(
        tmp_path / "a.jsonl", subscription("ml/b"), job, subscription("ml/a"), rebalance, cluster("ml/c")
    )
    assert subsched("apply", "-f", path).out.startswith("Subscription/ml/b applied\nJob/default/train applied\n")
    assert sends == [
        ["Job/default/train", "ManagedCluster/ml/c"],
        ["Subscription/ml/b", "Subscription/ml/a", "Rebalance/once"],
    ]
