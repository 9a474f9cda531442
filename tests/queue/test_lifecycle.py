import subprocess
import sys
import weakref

import msgspec
import pytest

from subsched.queue import (
    DifferentNames,
    FIFOQueue,
    ManualClock,
    NoMatchingItem,
    PriorityQueue,
    QueueEmpty,
    QueueMetrics,
    QueueState,
)
from tests.queue.items import Job, drain, fail, filled


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def queue(clock):
    return filled(PriorityQueue("priority", clock), Job("a"))


def fail_until_parked(queue, clock):
    times = []
    while True:
        times.append(clock())
        fail(queue)
        if (deadline := queue.next_deadline()) is None:
            return times
        clock.advance_to(deadline)
        queue.flush_backoff()


@pytest.mark.parametrize(
    ("initial", "longest", "times"),
    [(1, 10, [0, 1, 3, 7, 15, 25]), (1, 4, [0, 1, 3, 7]), (2, 2, [0, 2]), (5, 2, [0, 2])],
)
def test_backoff_doubles_to_the_longest_and_then_the_item_parks(clock, initial, longest, times):
    queue = filled(PriorityQueue("priority", clock, initial, longest), Job("a"))
    assert fail_until_parked(queue, clock) == times
    assert list(queue.keys("unschedulable")) == ["a"]


@pytest.mark.parametrize("seconds", [0, -1, float("inf"), float("nan")])
@pytest.mark.parametrize("setting", ["initial_backoff", "max_backoff"])
def test_an_impossible_backoff_is_refused(setting, seconds):
    with pytest.raises(ValueError, match=setting):
        PriorityQueue(**{setting: seconds})


def test_a_woken_item_keeps_its_attempts_and_parks_again(queue, clock):
    fail_until_parked(queue, clock)
    assert queue.activate("a")
    fail(queue)
    assert queue.state("a") == QueueState("unschedulable", attempts=7, deadline=None, entered=0, arrival=0)


def test_nothing_cuts_an_insisting_backoff_short(queue, clock):
    job = queue.pop_nowait()
    queue.activate("a")
    queue.add_unschedulable_if_not_present(job, insist=True)
    assert not queue.activate("a")
    queue.add(Job("a", priority=5))
    assert (queue.active_count, queue.next_deadline()) == (0, 1)
    clock.advance(1)
    assert queue.flush_backoff() == 1
    assert queue.pop_nowait().priority == 5


def test_an_insisting_backoff_repeats_at_the_longest_for_ever(queue):
    queue.restore(Job("a"), QueueState("active", attempts=10**9, deadline=None, entered=0, arrival=0))
    fail(queue, insist=True)
    assert queue.next_deadline() == 10


def test_insisting_applies_to_a_waiting_item_but_a_plain_failure_does_not(queue):
    queue.add_unschedulable_if_not_present(Job("a"))
    assert queue.state("a").place == "active"
    queue.add_unschedulable_if_not_present(Job("a"), insist=True)
    assert queue.state("a").place == "backoff"


def test_a_wake_up_during_an_attempt_earns_one_more_attempt(queue):
    job = queue.pop_nowait()
    queue.activate("a")
    queue.add_unschedulable_if_not_present(job)
    assert queue.active_count == 1
    fail(queue)
    assert queue.next_deadline() == 2


@pytest.mark.parametrize("outcome", ["done", "add_unschedulable_if_not_present"])
def test_an_update_during_an_attempt_outlives_its_outcome(queue, outcome):
    old = queue.pop_nowait()
    queue.update(old, Job("a", priority=1))
    getattr(queue, outcome)(old)
    assert queue.pop_nowait().priority == 1


def test_update_to_another_key_deletes_the_old_item(queue):
    queue.update(Job("a"), Job("b"))
    assert drain(queue) == ["b"]


def test_replace_is_strict(queue):
    with pytest.raises(NoMatchingItem, match="'b'"):
        queue.replace("b", Job("b"))
    with pytest.raises(DifferentNames, match="'b' cannot replace 'a'"):
        queue.replace("a", Job("b"))
    queue.replace("a", Job("a", priority=3))
    assert (len(queue), queue.front().priority) == (1, 3)


def test_an_empty_queue_has_no_front(queue):
    assert [queue.delete(Job("a")), queue.delete("a")] == [True, False]
    for call in (queue.front, queue.pop_nowait):
        with pytest.raises(QueueEmpty):
            call()


def test_an_item_that_the_order_refuses_changes_nothing(queue):
    for call, key in [(queue.add, "a"), (queue.add, "b"), (queue.add_unschedulable_if_not_present, "b")]:
        with pytest.raises(TypeError):
            call(Job(key, priority="high"))
    assert (len(queue), queue.pop_nowait()) == (1, Job("a"))


def test_a_flush_can_be_split(clock):
    queue = PriorityQueue("priority", clock)
    for key in "abcde":
        queue.add_unschedulable_if_not_present(Job(key))
    clock.advance(1)
    assert [queue.flush_backoff(2) for _ in range(4)] == [2, 2, 1, 0]


def test_nominations_follow_their_items(queue):
    queue.nominate(Job("a"), "east", "west")
    queue.nominate(Job("b"), "east")
    queue.add(Job("a", priority=9))
    assert queue.nominated("east") == [Job("a", priority=9), Job("b")]
    queue.nominate(Job("a"), "north")
    assert queue.nominated("west") == []
    assert queue.metrics() == QueueMetrics(active=1, backoff=0, unschedulable=0, in_flight=0, nominated=2)
    queue.remove_nomination("b")
    assert queue.nominated("east") == []
    queue.done(queue.pop_nowait())
    assert queue.nominated("north") == []
    queue.nominate(Job("c"), "north")
    queue.delete("c")
    assert queue.nominated("north") == []


def test_fifo_lets_nothing_overtake():
    queue = filled(FIFOQueue(), Job("a"), Job("b", priority=9), Job("a", priority=-1))
    queue.reorder("priority")
    queue.nominate(Job("a"), "east")
    assert (queue.nominated("east"), drain(queue)) == ([], ["a", "b"])


def test_a_clock_that_is_set_back_lets_no_newcomer_overtake():
    times = iter([100, 50])
    assert drain(filled(FIFOQueue(lambda: next(times)), Job("a"), Job("b"))) == ["a", "b"]


def test_a_stored_state_comes_back(clock):
    stored = b'{"place":"backoff","attempts":3,"deadline":7.0,"entered":0.0,"arrival":41,"insist":true}'
    queue = PriorityQueue("priority", clock)
    queue.restore(Job("a"), msgspec.json.decode(stored, type=QueueState))
    queue.add(Job("b"))
    assert msgspec.json.encode(queue.state("a")) == stored
    assert (queue.next_deadline(), queue.state("b").arrival) == (7, 42)


def test_an_item_stored_in_flight_is_tried_again(queue):
    job = queue.pop_nowait()
    successor = PriorityQueue()
    successor.restore(job, queue.state("a"))
    assert drain(successor) == ["a"]


@pytest.mark.parametrize("enter", ["add", "add_unschedulable_if_not_present"])
def test_deleted_items_do_not_pile_up(queue, enter):
    references = []
    for number in range(5000):
        job = Job(str(number))
        references.append(weakref.ref(job))
        getattr(queue, enter)(job)
        queue.delete(job)
    assert sum(reference() is not None for reference in references) < 100


def test_use_without_waiting_does_not_load_anyio():
    script = (
        "import sys; from subsched.queue import FIFOQueue\n"
        "queue = FIFOQueue(key=str); queue.add('a'); print(queue.pop_nowait(), 'anyio' in sys.modules); queue.close()"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "a False\n"
