"""The manual's procedures, followed one after another with the commands that it gives."""

import re
import shlex
import signal
from contextlib import ExitStack, closing, suppress

import httpx
import pytest
from confluent_kafka.admin import AdminClient

from chaos.topics import Topics
from chaos.waiting import wait_for
from infra import free_port
from tests.commands import EXAMPLES, SUBSCHED, Process, cluster, placement, subsched, subscription, write_events

PAGE = (EXAMPLES.parent / "docs/procedures.md").read_text()


class Operator(ExitStack):
    """Runs the manual's commands, on ports and a fleet of this test's own."""

    def __init__(self, kafka, fleet):
        super().__init__()
        self.admin, self.fleet = AdminClient({"bootstrap.servers": kafka}), fleet
        self.page = PAGE.replace("subsched.default.", f"subsched.{fleet}.")
        for address in set(re.findall(r"127\.0\.0\.1:808\d\b", PAGE)):
            self.page = re.sub(rf"{re.escape(address)}\b", f"127.0.0.1:{free_port()}", self.page)

    def steps(self, title):
        section = self.page.split(f"\n## {title}\n")[1].split("\n## ")[0]
        return [shlex.split(line) for line in re.findall(r"^ {7}(\S.*)$", section, re.MULTILINE)]

    def run(self, command):
        match command:
            case ["subsched", "serve", "--http", address, *_]:
                process = self.enter_context(Process(*SUBSCHED, *command[1:]))
                process.url = f"http://{address}"
                return process
            case ["subsched", *arguments]:
                return subsched(*arguments)
            case ["curl", "--fail", *_, url]:
                return wait_for(url, lambda: answer(url))
            case ["kafka-topics.sh", *_, "--delete", "--if-exists", "--topic", topic]:
                return self.admin.delete_topics([topic])[topic].result()
        raise AssertionError(f"no way to run {command}")

    def hand_over(self, old, new):
        assert old.finish(signal.SIGTERM) == 0
        new.expect('"role": "leader"')


def answer(url):
    with suppress(httpx.HTTPError):
        return httpx.get(url, trust_env=False, verify=False).raise_for_status()


@pytest.fixture
def operator(kafka_address, redis_url, fleet_name, tmp_path, monkeypatch):
    variables = {"KAFKA": kafka_address, "REDIS": redis_url, "FLEET": fleet_name, "KAFKA_GROUP": fleet_name}
    for name, value in (variables | {"CONFIG": "old.yaml"}).items():
        monkeypatch.setenv(f"SUBSCHED_{name}", value)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.yaml").write_text("profiles: [{schedulerName: default}, {schedulerName: packed}]")
    (tmp_path / "new.yaml").write_text("queue: {order: fifo}")
    with Operator(kafka_address, fleet_name) as operator:
        yield operator


def test_a_fleet_is_backed_up_lost_restored_upgraded_and_configured(operator, kafka_address, tmp_path, monkeypatch):
    def apply(*objects):
        return subsched("apply", "-f", write_events(tmp_path / "events", *objects), "--wait", "-o", "json").json

    def published():
        apply(cluster("other/a"))  # once this is answered, so is everything before it
        with closing(Topics(kafka_address, operator.fleet, operator.fleet)) as topics:
            return [record.body for record in topics.read("decisions")]

    *deletes, restore, serve, get = operator.steps("Restore")
    first = operator.run(serve)
    # Where these land depends on the order of events, which a backup does not hold.
    apply(cluster("shop/a", 20), subscription("shop/web", 4, schedulerName="packed"), subscription("shop/api", 2))
    apply(cluster("shop/b", 20), cluster("shop/c", 99))
    subsched("cordon", "shop/c", "--wait")
    apply(subscription("shop/api", 3))
    listed, before = operator.run(get).out, subsched("get", "-o", "json").json

    taken, checked = map(operator.run, operator.steps("Back up"))
    assert "6 objects and 2 decisions" in taken.err
    assert "The backup is whole" in checked.out
    assert first.finish(signal.SIGTERM) == 0
    assert sum('"role": "leader"' in line for line in first.seen) == 1

    for command in (*deletes, restore):
        operator.run(command)
    old = operator.run(serve)
    assert (sorted(published(), key=lambda one: one["subscription"]), operator.run(get).out) == (before, listed)
    [grown] = apply(subscription("shop/api", 5))
    assert (grown["revision"], placement(grown)) == (3, {"shop/a": 2, "shop/b": 3})
    assert "already" in operator.run(restore).out
    before = published()

    *beginning, status = operator.steps("Upgrade")
    _, new, _ = map(operator.run, beginning)
    operator.hand_over(old, new)
    upgraded = operator.run(status).json()
    assert (upgraded["fleets"][0]["role"], subsched("--version").out.split()[1]) == ("leader", upgraded["version"])

    *beginning, status, explain = operator.steps("Change the configuration")
    monkeypatch.setenv("SUBSCHED_SERVER", new.url)
    _, tried, newest, _ = map(operator.run, beginning)
    assert "lacks the profile 'packed'" in tried.err
    operator.hand_over(new, newest)
    digest = subsched("config", "new.yaml").err.split()[-1]
    assert operator.run(status).json()["configDigest"] == digest != upgraded["configDigest"]
    monkeypatch.setenv("SUBSCHED_SERVER", newest.url)
    frozen = operator.run(explain)
    assert "has no profile 'packed'" in frozen.out
    assert "--limit" not in frozen.err
    assert published() == before
