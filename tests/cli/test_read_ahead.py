"""A second process that reads large files changes nothing but the time."""

import json
import os
import select
import signal
import subprocess
import sys

import pytest

from subsched.cli import read_ahead
from subsched.cli.event_pickles import pickle_events, unpickle_events
from tests.commands import PATIENCE_SECONDS, Process, cluster, subscription, write_events
from tests.model.builders import EVERY_KIND
from tests.scenario import deleted, events, feed, replicated, running, spread

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux reads ahead")

COMMAND = """
import os, sys
from subsched.cli import main, read_ahead
read_ahead.SMALLEST_INPUT_BYTES, read_ahead.EVENTS_PER_BATCH, read_ahead.MAX_BATCHES_AHEAD = int(sys.argv[1]), 7, 2
os.sched_getaffinity = lambda _: {0, 1}
os.register_at_fork(after_in_child=lambda: print("forked", os.getpid(), file=sys.stderr, flush=True))
main(sys.argv[2:])
"""
ALWAYS, NEVER = "0", str(1 << 60)


def both_ways(*arguments):
    """The status, output and errors, which must not depend on who reads."""
    ahead, alone = (
        subprocess.run([sys.executable, "-c", COMMAND, smallest, *arguments], capture_output=True, text=True)
        for smallest in (ALWAYS, NEVER)
    )
    forked, _, errors = ahead.stderr.partition("\n")
    assert forked.startswith("forked")
    assert (ahead.returncode, ahead.stdout, errors) == (alone.returncode, alone.stdout, alone.stderr)
    return alone


def timed(count):
    return [{"time": number, "object": subscription(f"shop/s{number}", 1)} for number in range(count)]


@pytest.mark.parametrize(
    "documents",
    [
        [],
        EVERY_KIND,
        [spread([]), replicated([feed(), feed(2, name="db")]), running(spread(2), a=2)],
        [deleted(spread(1))],
    ],
)
def test_events_survive_pickling(documents):
    sent = events(*documents)
    assert unpickle_events(pickle_events(sent)) == sent


def test_equal_terms_and_needs_are_shared_across_batches():
    one, other = (unpickle_events(pickle_events(events(spread(1, name))))[0].object for name in "ab")
    assert one.policy is other.policy and one.feeds[0].needs is other.feeds[0].needs


@pytest.mark.parametrize("command", ["plan", "simulate"])
def test_the_decisions_are_the_same(command, tmp_path):
    write_events(tmp_path / "a.jsonl", cluster("shop/a", 40))
    write_events(tmp_path / "b.jsonl", *timed(30))
    assert len(both_ways(command, tmp_path, "-o", "jsonl").stdout.splitlines()) == 30


def test_warnings_and_the_namespace_are_the_same(tmp_path):
    nameless = subscription("shop/web", prority=1) | {"metadata": {"name": "web"}}
    ran = both_ways("plan", write_events(tmp_path / "a.jsonl", *[nameless] * 9), "-n", "shop")
    assert "shop/web" in ran.stdout and ran.stderr.count("did you mean priority?") == 5 and "4 more" in ran.stderr


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"kind": "Subscription"}, "metadata: is required"),
        ({"time": 1, "object": cluster("shop/b")}, "time 1 is before"),
    ],
)
def test_a_refusal_names_its_line_after_the_same_decisions(bad, cause, tmp_path):
    path = write_events(tmp_path / "a.jsonl", cluster("shop/a", 40), *timed(17), bad, *timed(60)[20:])
    ran = both_ways("simulate", path, "-o", "jsonl")
    assert ran.returncode == 2 and "a.jsonl: document 19, line 19: " in ran.stderr and cause in ran.stderr
    assert [json.loads(line)["time"] for line in ran.stdout.splitlines()] == list(range(16))


@pytest.mark.parametrize(
    "obstacle",
    [
        "import multiprocessing; multiprocessing.current_process().daemon = True",
        "import os\ndef refuse(): raise BlockingIOError\nos.fork = refuse",
    ],
)
def test_the_files_are_read_where_no_process_can_be_started(obstacle, tmp_path):
    path = write_events(tmp_path / "a.jsonl", *timed(3))
    command = [sys.executable, "-c", obstacle + COMMAND, ALWAYS, "plan", path, "-o", "jsonl"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr, len(ran.stdout.splitlines())) == (0, "", 3)


def test_large_events_make_small_batches(tmp_path):
    padded = [cluster(f"shop/c{number}") | {"note": "x" * 600_000} for number in range(6)]
    *batches, _, _ = read_ahead._messages([str(write_events(tmp_path / "a.jsonl", *padded))], sources=True)
    assert [len(unpickle_events(batch)) for batch in batches] == [2, 2, 2, 0]


@pytest.fixture
def reading_ahead(tmp_path):
    """A command whose reader has more to send than a pipe holds, and the reader's process id."""
    path = write_events(tmp_path / "a.jsonl", *timed(5000))
    with Process(sys.executable, "-c", COMMAND, ALWAYS, "plan", path) as command:
        yield command, int(command.expect("forked").split()[1])


def test_a_reader_that_dies_is_an_error_and_not_the_end_of_the_input(reading_ahead):
    command, reader = reading_ahead
    os.kill(reader, signal.SIGKILL)
    assert command.finish() == 1
    assert command.seen[1:] == ["error: the process that reads the files ended before they did"]


def test_the_reader_ends_quietly_with_a_command_that_is_killed(reading_ahead):
    command, reader = reading_ahead
    with open(os.pidfd_open(reader), "rb", 0) as ended:
        command.finish(signal.SIGKILL)
        assert select.select([ended], [], [], PATIENCE_SECONDS)[0]
    assert command.seen[1:] == []
