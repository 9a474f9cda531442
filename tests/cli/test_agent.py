"""The agent's judgement, on a list of decisions. tests/end_to_end runs it against a service."""

import sqlite3
from contextlib import asynccontextmanager, closing

import anyio
import pytest

from subsched.cli.agent.loop import Agent
from subsched.cli.agent.node_file import NodeFile
from subsched.cli.agent.state import AcceptedDecisions
from subsched.cli.errors import Failure
from subsched.client import Client, ClientError, Decision, InvalidInput
from tests.commands import node, write_events

FEED = "apps/v1/Deployment/app"
STATE_FORMAT_1 = """
PRAGMA user_version = 1;
CREATE TABLE accepted (key TEXT PRIMARY KEY, decision BLOB NOT NULL);
INSERT INTO accepted VALUES ('Subscription/shop/web', CAST('{"format":1,"kind":"Subscription","subscription":"shop/web",
"uid":null,"observedGeneration":null,"revision":1,"time":0,"phase":"Scheduled","reason":"Scheduled","message":"",
"bindingClusters":["shop/a"],"replicas":{"apps/v1/Deployment/app":[3]},"requests":{"apps/v1/Deployment/app":{"cpu":"1"}}}'
AS BLOB));
"""


def placed(name, replicas, revision=1, on="shop/a", time=0.0):
    """So many replicas of one cpu."""
    placement = [on], {FEED: [replicas]}, {FEED: {"cpu": "1"}}
    return Decision(
        1, "Subscription", f"shop/{name}", None, None, revision, time, "Scheduled", "Scheduled", "", *placement
    )


class Script:
    """A transport that gives these decisions. A function among them is called in its turn."""

    def __init__(self, current, later, failures):
        self.current, self.later, self.failures = current, later, failures
        self.rejections = []

    async def send(self, events):
        if self.failures:
            self.failures -= 1
            raise ClientError("Kafka is away")
        self.rejections += [event.object for event in events]

    @asynccontextmanager
    async def follow(self):
        async def steps():
            for step in self.later:
                if callable(step):
                    step()
                else:
                    yield step

        yield {decision.key: decision for decision in self.current}, steps()


class Cluster:
    """shop/a, with one node of four cpus."""

    def __init__(self, folder):
        self.nodes, self.state = folder / "nodes.jsonl", folder / "state" / "agent.db"
        self.set_cpus(4)

    def set_cpus(self, cpus, **fields):
        write_events(self.nodes, node("shop/a", "n1", cpus, **fields), node("shop/other", "n1", 100))

    def run_agent(self, current=(), later=(), failures=0):
        self.script, self.remarks, verdicts = Script(current, later, failures), [], []
        with closing(AcceptedDecisions(self.state)) as accepted:
            view = NodeFile(self.nodes, "shop/a")
            anyio.run(
                Agent(
                    Client(self.script), view, accepted, on_verdict=verdicts.append, on_remark=self.remarks.append
                ).run
            )
        return [f"{verdict.verdict} {verdict.subscription.removeprefix('shop/')}" for verdict in verdicts]


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path)


def test_what_it_accepts_takes_room_until_it_leaves(cluster):
    moved = placed("web", 3, revision=2, on="shop/b")
    later = [placed("web", 3), placed("far", 50, on="shop/b"), placed("db", 2, revision=7), moved, placed("db", 2, 9)]
    assert cluster.run_agent(later=later) == ["Accepted web", "Rejected db", "Released web", "Accepted db"]
    [rejection] = cluster.script.rejections
    assert (rejection.subscription, rejection.cluster, rejection.revision) == ("shop/db", "shop/a", 7)
    assert "room" in rejection.message


def test_a_changed_node_file_counts_at_once_and_a_broken_one_does_not(cluster):
    later = [
        lambda: cluster.set_cpus(10),
        placed("a", 5),
        lambda: cluster.nodes.write_text('{"kind": "Node", "clu'),
        placed("b", 3),
        lambda: cluster.nodes.write_text(""),
        placed("c", 1),
        cluster.nodes.unlink,
        placed("d", 2),
        lambda: cluster.set_cpus(100),
        placed("d", 2, revision=3),
    ]
    assert cluster.run_agent(later=later) == ["Accepted a", "Accepted b", "Accepted c", "Rejected d", "Accepted d"]
    assert sum("keeping the last good nodes" in remark for remark in cluster.remarks) == 3


@pytest.mark.parametrize("change", [{"cpus": 1}, {"cpus": 4, "unschedulable": True}])
def test_a_restart_keeps_what_runs_and_checks_what_came_meanwhile(cluster, change):
    cluster.run_agent(later=[placed("web", 3)])
    cluster.set_cpus(**change)
    assert cluster.run_agent(current=[placed("web", 3), placed("new", 1)]) == ["Rejected new"]
    assert cluster.run_agent(current=[placed("web", 2, revision=2)]) == ["Accepted web"]


def test_room_that_was_freed_while_it_was_away_counts(cluster):
    cluster.run_agent(later=[placed("gone", 1), placed("shrinks", 3)])
    current = [placed("new", 3, time=1), placed("shrinks", 1, revision=3, time=2)]
    assert cluster.run_agent(current=current) == ["Released gone", "Accepted shrinks", "Accepted new"]


def test_a_rejection_outlasts_an_outage(cluster, monkeypatch):
    monkeypatch.setattr("subsched.cli.agent.loop.RESEND_SECONDS", 0)
    assert cluster.run_agent(later=[placed("web", 9)], failures=2) == ["Rejected web"]
    assert len(cluster.script.rejections) == 1


def test_it_does_not_start_without_nodes_of_its_own(cluster):
    with pytest.raises(InvalidInput, match="no Node of the cluster shop/typo"):
        NodeFile(cluster.nodes, "shop/typo")


def test_state_of_format_1_is_read_and_a_later_format_is_refused(tmp_path):
    path = tmp_path / "agent.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(STATE_FORMAT_1)
    with closing(AcceptedDecisions(path)) as accepted:
        assert accepted.by_key == {"Subscription/shop/web": placed("web", 3)}
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(Failure, match="has format 2"):
        AcceptedDecisions(path)


def test_two_agents_cannot_share_a_state_file(cluster):
    with closing(AcceptedDecisions(cluster.state)), pytest.raises(Failure, match="locked"):
        AcceptedDecisions(cluster.state)
