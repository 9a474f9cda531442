"""Whatever the bytes, decoding gives events that decode again to themselves, or one printable refusal."""

import copy
import random
from io import BytesIO

import pytest
import yaml

from subsched.model.config_text import read_config
from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from tests.model.builders import EVERY_KIND, encoded, events_in

DOCUMENTS = [
    *EVERY_KIND,
    {"time": 1, "type": "DELETED", "object": EVERY_KIND[0]},
    {"time": 1, "type": "ADDED", "object": {"kind": "NodeList", "items": EVERY_KIND[-3:]}},
]
CONFIG = {
    "queue": {"order": ["fair"]},
    "failoverSeconds": 1,
    "profiles": [{"plugins": {"ResourcesFit": {"weight": 1}}}],
}
ODD_VALUES = [None, True, 0, -1, 2**63, 10**400, 0.5, 1e308, "", "/", "a/b/c", "\n\x1b`", "\ud800", "é" * 300]
ODD_VALUES += [[], [None], [[]], [{}], {}, {"": None}, {"\x1b": {}}, "List", "DELETED"]
ODD_BYTES = [
    *(bytes([byte]) for byte in b'{}[]",:\\\n\r\t\0\xff-&*!|>%#? 0'),
    b"<<: ",
    b"---\n",
    b"&a ",
    b"*a",
    b"\\ud800",
]


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


def each_field_replaced(document):
    document = copy.deepcopy(document)
    for parent, key in list(places(document)):
        kept = parent[key]
        for parent[key] in ODD_VALUES:
            yield encoded(document)
        parent[key] = kept


def damaged(rng, data):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        data = data[:start] + rng.choice([b"", *ODD_BYTES]) + data[start + rng.choice((0, 1, 20)) :]
    return data


def is_accepted(decode, *arguments):
    try:
        found = decode(*arguments)
    except InvalidInput as error:
        assert str(error).isprintable() and len(str(error)) < 1000, arguments
        return False
    for event in found if isinstance(found, list) else ():
        assert event.key.isprintable(), arguments
        assert decode_record(event.key.encode(), event.source) == [event], arguments
    return True


@pytest.mark.parametrize("document", DOCUMENTS, ids=lambda document: document.get("kind", document.get("type")))
def test_an_odd_value_in_any_field(document):
    assert {is_accepted(decode_record, None, value) for value in each_field_replaced(document)} == {True, False}


@pytest.mark.parametrize("name", ["a.json", "a.yaml", "-"])
def test_damaged_files(name):
    rng = random.Random(name)
    texts = [encoded(document, indent=indent) + b"\n" for document in DOCUMENTS for indent in (None, 1)]
    texts += [yaml.safe_dump(document).encode() for document in DOCUMENTS]
    assert {is_accepted(events_in, name, damaged(rng, rng.choice(texts))) for _ in range(2000)} == {True, False}


def test_damaged_keys():
    rng = random.Random(1)
    keys = [b"Node/fleet/a/n1", b"Subscription/shop/web", b"Rejection/shop/web/fleet/a"]
    assert {is_accepted(decode_record, damaged(rng, rng.choice(keys)), None) for _ in range(1000)} == {True, False}


def test_damaged_configuration():
    rng = random.Random(1)
    clean = yaml.safe_dump(CONFIG).encode()
    texts = [*each_field_replaced(CONFIG), *(damaged(rng, clean) for _ in range(1000))]
    assert {is_accepted(read_config, "config.yaml", BytesIO(text)) for text in texts} == {True, False}
