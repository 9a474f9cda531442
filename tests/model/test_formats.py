"""The published formats: their schemas are current and true, and records of each released version still read."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import msgspec
import pytest
import yaml
from jsonschema import Draft202012Validator

from schemas.generate import FOLDER, generated_files
from subsched.model.dead_letter import DEAD_LETTER_FORMAT, decode_dead_letter, encode_dead_letter
from subsched.model.decision import DECISION_FORMAT, HeldRoom, decode_decision, encode_decision
from subsched.model.decode import delete_event
from subsched.model.history import HISTORY_FORMAT, ClusterChange, decode_entry, decode_index, encode_history
from tests.model.builders import EVERY_KIND, dynamic, event, selecting, subscription
from tests.model.test_config import SETTINGS

SAMPLES = Path(__file__).parents[1] / "samples"


def validator(name):
    return Draft202012Validator(json.loads((FOLDER / f"{name}.schema.json").read_text()))


def sample(name):
    """These files are frozen. A new format gets a new file beside them."""
    return (SAMPLES / f"{name}.jsonl").read_bytes().splitlines()


def test_the_schemas_are_current():
    written = {path.name: path.read_text() for path in [*FOLDER.glob("*.schema.json"), FOLDER / "asyncapi.yaml"]}
    assert written == generated_files(), "run: python schemas/generate.py"


def test_the_event_schema_takes_what_the_decoder_takes():
    events = validator("event")
    events.check_schema(events.schema)
    events.validate({"kind": "List", "items": EVERY_KIND})
    for document in EVERY_KIND:
        events.validate(document)
        events.validate({"type": "ADDED", "object": document, "time": 1})
        events.validate(json.loads(delete_event(*event(document).key.split("/", 1)).source))


@pytest.mark.parametrize("document", [dynamic(strategy="Pack"), selecting(operator="Gt"), subscription(priority="1")])
def test_the_schemas_refuse_what_the_decoder_refuses(document):
    assert not validator("subscription").is_valid(document)
    assert not validator("event").is_valid({"type": "ADDED", "object": document})


def test_the_configuration_schema():
    assert validator("config").is_valid(yaml.safe_load(SETTINGS.replace("1e2", "100")))
    assert not validator("config").is_valid({"unknown": 1})


def test_the_asyncapi_parser_accepts_the_document():
    if not (shutil.which("node") and (FOLDER / "node_modules").is_dir()):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("NOT CHECKED BY THE ASYNCAPI PARSER: it needs Node.js and `npm ci --prefix schemas`")
    output = subprocess.check_output(["node", "check-asyncapi.mjs", "asyncapi.yaml"], cwd=FOLDER, text=True)
    assert output.split() == [
        f"subsched.{{fleet}}.{topic}" for topic in ("events", "decisions", "dead-letters", "history")
    ]


@pytest.mark.parametrize(
    ("name", "version", "decode", "encode"),
    [
        ("decision", DECISION_FORMAT, decode_decision, encode_decision),
        ("dead-letter", DEAD_LETTER_FORMAT, decode_dead_letter, encode_dead_letter),
    ],
)
def test_the_current_format_is_written_as_its_sample(name, version, decode, encode):
    for record in sample(f"{name}-v{version}"):
        assert encode(decode(record)) == record
        validator(name).validate(json.loads(record))


def test_decisions_of_format_1_read():
    scheduled, nominated, deleted = map(decode_decision, sample("decision-v1"))
    assert (scheduled.key, scheduled.revision, scheduled.observed_generation) == ("Subscription/shop/web", 7, 3)
    assert scheduled.replicas == {"apps/v1/Deployment/shop/web": [2, 4], "v1/Namespace/shop": []}
    assert scheduled.nodes == {"apps/v1/Deployment/shop/web": [{"n1": 2}, {}]}
    assert nominated.nomination.room == [
        HeldRoom("Task/default/job", {"cpu": "2", "memory": "1Gi"}, {"fleet/a": 1}, {"fleet/a": {"n1": 1}})
    ]
    assert (deleted.phase, deleted.binding_clusters) == ("Deleted", [])


def test_dead_letters_of_format_1_read():
    whole, cut = map(decode_dead_letter, sample("dead-letter-v1"))
    assert (whole.topic, whole.partition, whole.offset) == ("subsched.default.events", 2, 41)
    assert (whole.key, whole.value, whole.truncated) == (b"Subscription/shop/web", b"{\xff", False)
    assert (cut.key, cut.truncated) == (None, True)


def test_history_of_the_current_format_is_written_as_its_sample():
    for record in sample(f"history-v{HISTORY_FORMAT}"):
        assert encode_history((decode_index if b'"blocks"' in record else decode_entry)(record)) == record
        validator("history").validate(json.loads(record))


def test_history_of_format_1_reads():
    _, created, moved, part, index = sample("history-v1")
    assert decode_entry(created).clusters == [
        ClusterChange("fleet/a", None, 4, 4, 0),
        ClusterChange("fleet/b", None, 0, 0, 0),
    ]
    entry = decode_entry(moved)
    assert (entry.subscription, entry.revision, entry.cause.what, entry.cause.cluster) == (
        "shop/web",
        2,
        "Failover",
        "fleet/a",
    )
    assert (decode_entry(part).part, decode_entry(part).parts, entry.parts) == (2, 3, 1)
    assert [(block.start, block.end) for block in decode_index(index).blocks] == [(1, 4)]


def test_a_dead_letter_is_cut_only_when_it_cannot_fit():
    letter = msgspec.structs.replace(decode_dead_letter(sample("dead-letter-v1")[0]), value=b"x" * 9000)
    assert letter.within(13_000) == letter
    cut = letter.within(10_000)
    assert len(encode_dead_letter(cut)) <= 10_000
    assert (cut.truncated, cut.key, cut.value) == (True, letter.key, b"x" * 2500)
