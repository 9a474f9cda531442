"""`dead-letters` on topics in states that a real broker takes days to reach."""

import json
import math
from contextlib import nullcontext

import pytest

from subsched.cli import dead_letters
from subsched.runtime.dead_letters import as_message, dead_letter
from subsched.runtime.memory import MemoryBroker
from subsched.runtime.ports import Message, Topic
from tests.commands import subsched, subscription

KEY = b"Subscription/shop/web"


@pytest.fixture
def log(monkeypatch):
    """With one event, which was refused."""
    log = MemoryBroker().log("default")
    log.append(Topic.EVENTS, [Message(KEY, b"{")])
    [record] = log.topics[Topic.EVENTS][0].records
    log.append(Topic.DEAD_LETTERS, [as_message(dead_letter(log.info, 0, record, "cut off", 0))])
    monkeypatch.setattr(dead_letters, "open_log", lambda *_: nullcontext(log))
    return log


def test_a_foreign_record_in_the_topic_hides_no_letter(log):
    log.append(Topic.DEAD_LETTERS, [Message(None, b"hello")])
    listed = subsched("dead-letters", "list", "-o", "json")
    assert [letter["id"] for letter in listed.json] == ["0:0"]
    assert "offset 1 is not a dead letter" in listed.err


def test_a_letter_is_replayed_once(log):
    assert subsched("dead-letters", "replay", "0:0").out == "0:0 replayed\n"
    assert "newer record" in subsched("dead-letters", "replay", "0:0", status=1).out


def test_replay_does_not_bring_back_an_object_whose_tombstone_was_cleared_away(log):
    events = log.topics[Topic.EVENTS][0]
    log.append(Topic.EVENTS, [Message(KEY, None)])
    events.compact(math.inf, math.inf)
    assert "gone from the events topic" in subsched("dead-letters", "replay", "--all").out
    assert events.records == []
    subsched("dead-letters", "replay", "--all", "--force")
    assert [record.key for record in events.records] == [KEY]


def test_the_good_version_that_was_put_back_is_no_newer_record(log):
    good = Message(KEY, json.dumps(subscription("shop/web")).encode())
    log.append(Topic.EVENTS, [good, Message(KEY, b"["), good])
    bad = log.topics[Topic.EVENTS][0].records[2]
    log.append(Topic.DEAD_LETTERS, [as_message(dead_letter(log.info, 0, bad, "cut off", 0))])
    assert [line.split()[:2] for line in subsched("dead-letters", "replay", "--all").out.splitlines()] == [
        ["0:0", "skipped:"],
        ["0:2", "replayed"],
    ]
