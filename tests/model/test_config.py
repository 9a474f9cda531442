import pytest

from subsched.model.config import Config, ProfileConfig, QueueConfig
from subsched.model.errors import InvalidInput
from subsched.model.files import load_config

SETTINGS = """\
queue: {order: [fair, priority], maxBackoffSeconds: 2.5}
failoverSeconds: 1e2
profiles:
  - schedulerName: packed
    plugins:
      TaintToleration:
      ResourcesFit: {weight: 2, scoringMode: MostAllocated}
"""


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "config.yaml")

    return write_and_load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [SETTINGS, SETTINGS.replace("\n", "\r\n\r\n"), f"---\n---\n{SETTINGS}---\n"])
def test_settings(load, text, encoding):
    plugins = {"TaintToleration": None, "ResourcesFit": {"weight": 2, "scoringMode": "MostAllocated"}}
    expected = Config(QueueConfig(["fair", "priority"], 1, 2.5), 100, 30, [ProfileConfig("packed", plugins)])
    assert load(text, encoding) == expected


@pytest.mark.parametrize(
    "text", ["", "# nothing\n", "queue:\nprofiles:\n", "queue: {order: }\nprofiles: [{plugins: }]"]
)
def test_what_is_left_out_keeps_its_default(load, text):
    assert load(text) == load_config(None) == Config()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("queue: {ordr: }", "queue.ordr: is not one of the keys order, initialBackoffSeconds, maxBackoffSeconds"),
        ("queue: {order: [lifo]}", "queue.order[0]: 'lifo' is not one of affinity, fair, fifo, greed, priority"),
        ("queue: {order: []}", "queue.order: needs at least one order"),
        ("queue: {initialBackoffSeconds: 20}", "queue.initialBackoffSeconds: 20 is above maxBackoffSeconds, 10"),
        ("failoverSeconds: 5m", "failoverSeconds: expected float, got str"),
        ("failoverSeconds: -1", "failoverSeconds: expected float >= 0"),
        ("profiles: []", "profiles: needs at least one profile"),
        ("profiles: [{}, {schedulerName: default}]", "profiles[1].schedulerName: 'default' is listed twice"),
        ("queue: {}\n---\nqueue: {}", "has more than one document"),
        ("queue: {}\nqueue: {}", "line 2: the key 'queue' is given twice"),
        ("- queue", "expected object, got array"),
    ],
)
def test_refusals_name_the_file_and_the_key(load, text, message):
    with pytest.raises(InvalidInput) as caught:
        load(text)
    assert f"config.yaml: {message}" in str(caught.value)
