"""Each limit is met exactly, and input far past one is refused without being read to its end."""

import subprocess
import sys

import pytest

from subsched.model.decode import decode_record
from tests.model.builders import (
    WEB,
    container,
    encoded,
    events_in,
    file_refusal,
    node,
    refusal,
    requiring,
    subscription,
)

MI = 1 << 20


def compact(document):
    return encoded(document, separators=(",", ":"))


def nested(levels):
    value = 0
    for _ in range(levels - 1):
        value = [value]
    return node(unknown=value, host="[" * 100)


@pytest.mark.parametrize(
    ("build", "limit", "message"),
    [
        (lambda size: node(host="x" * (size - len(compact(node(host=""))))), MI, "limit of 1 MiB a record"),
        (nested, 64, "limit of 64 levels of nesting"),
        (
            lambda n: subscription(feeds=[WEB | {"name": f"w{i}"} for i in range(n)]),
            1000,
            "feeds: is over the limit of 1,000",
        ),
        (
            lambda n: subscription(subscribers=[{"clusterAffinity": {}}] * n),
            1000,
            "subscribers: is over the limit of 1,000",
        ),
        (
            lambda n: subscription(feeds=[WEB | {"desiredReplicas": n}]),
            10**6,
            "Replicas: is over the limit of 1,000,000",
        ),
        (
            lambda n: subscription(
                dividingScheduling={"dynamicDividing": {"topologySpreadConstraints": [{"topologyKey": "zone"}] * n}}
            ),
            64,
            "topologySpreadConstraints: is over the limit of 64",
        ),
        (lambda n: node(allocatableResource={f"r{i}": 1 for i in range(n)}), 128, "limit of 128 resource names"),
        (lambda n: requiring(**container(memory=n)), 2**63 - 1, "below 2^63"),
    ],
)
def test_at_and_past_each_limit(build, limit, message):
    assert decode_record(None, compact(build(limit)))[0].object is not None
    assert message in refusal(build(limit + 1))
    assert message in file_refusal("a.json", encoded(build(limit + 1)))


def test_yaml_nests_as_deep_as_json():
    assert len(events_in("a.yaml", encoded(nested(64)))) == 1
    assert "64 levels" in file_refusal("a.yaml", encoded(nested(65)))
    assert "64 levels" in file_refusal("a.yaml", "[" * 100_000)


def test_aliases_count_towards_nesting():
    text = "kind: Service\na0: &a0 []\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(70))
    assert "64 levels" in file_refusal("a.yaml", text)


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
def test_in_a_file_the_limit_of_a_record_holds_for_each_item_of_a_list(name):
    items = [node(name=f"n{i}", host="x" * (MI // 2)) for i in range(3)]
    assert len(events_in(name, encoded({"kind": "List", "items": items}, indent=1))) == 3
    assert "1 MiB a record" in file_refusal(name, encoded({"kind": "List", "items": [node(host="x" * MI)]}))
    assert "1 MiB a record" in file_refusal(name, encoded(node(items=items)))


ENDLESS_UNDER_A_MEMORY_CAP = """
import ast, io, resource, sys
from subsched.model.documents import read_events
from subsched.model.errors import InvalidInput

class Endless(io.RawIOBase):
    def __init__(self, start, repeated):
        self.pending, self.repeated = start, repeated * (1 + 65536 // len(repeated))
    def readable(self):
        return True
    def readinto(self, buffer):
        text = self.pending or self.repeated
        size = min(len(buffer), len(text))
        buffer[:size], self.pending = text[:size], text[size:]
        return size

resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))
for name, start, repeated in ast.literal_eval(sys.stdin.read()):
    try:
        next(read_events(name, io.BufferedReader(Endless(start.encode(), repeated.encode()))))
    except InvalidInput as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on the address space")
def test_endless_input_and_alias_bombs_are_refused_under_a_memory_cap():
    lists = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(30))
    merges = "a0: &a0 {k: v}\n" + "".join(f"a{i + 1}: &a{i + 1} {{<<: *a{i}, k{i}: *a{i}}}\n" for i in range(60))
    cases = [
        ("a.json", '{"kind": "', "x", "1 MiB a record"),
        ("a.json", '{"items": [\n', f'"{"x" * 5000}",\n', "64 MiB a List"),
        ("a.json", "", "[\n", "64 levels"),
        ("a.json", "[" * 2 * MI, "\n", "64 levels"),
        ("a.yaml", "kind: ", "x", "1 MiB a record"),
        ("a.yaml", "text: |\n", f"  {'x' * 100}\n", "1 MiB a record"),
        ("a.yaml", "spec:\n", f"- {'x' * 100}\n", "1 MiB a record"),
        ("a.yaml", "spec:\n", " [\n", "64 levels"),
        ("a.yaml", lists, "\n", "1 MiB a record, with any aliases expanded"),
        ("a.yaml", merges, "\n", "1 MiB a record, with any aliases expanded"),
        ("a.yaml", f"a: &a {'x' * 500_000}\nitems:\n", "- *a\n", "64 MiB a List"),
    ]
    command = [sys.executable, "-c", ENDLESS_UNDER_A_MEMORY_CAP]
    output = subprocess.check_output(command, input=repr([case[:3] for case in cases]), text=True, timeout=120)
    for case, message in zip(cases, output.splitlines(), strict=True):
        assert case[3] in message
