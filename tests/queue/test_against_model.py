"""Seeded random calls, made both on the queue and on a plain dict that is sorted afresh for every question."""

import random
from types import SimpleNamespace

import pytest

from subsched.queue import ManualClock, PriorityQueue, QueueState, heaps, orders
from tests.queue.items import Job, drain

NAMESPACES = "vwxyz"
PLACES = ["active", "backoff", "unschedulable", "in-flight"]
WAITS = [1, 2, 3]


class Model:
    def __init__(self, clock, rank):
        self.clock, self.rank, self.rows, self.arrivals = clock, rank, {}, 0

    def admit(self, job):
        if job.key not in self.rows:
            self.rows[job.key] = SimpleNamespace(job=job, attempts=0, entered=self.clock(), arrival=self.arrivals)
            self.move(job.key, "in-flight")
            self.arrivals += 1
        return self.rows[job.key]

    def move(self, key, place, deadline=None, insist=False):
        vars(self.rows[key]).update(place=place, deadline=deadline, insist=insist, woken=False)

    def keys(self, place):
        rows = [row for row in self.rows.values() if row.place == place]
        return [row.job.key for row in sorted(rows, key=lambda row: (self.rank(row.job), row.arrival))]

    def add(self, job):
        row = self.admit(job)
        row.job = job
        if not row.insist:
            self.move(job.key, "active")

    def delete(self, key):
        return self.rows.pop(key, None) is not None

    def activate(self, key):
        if key in self.keys("in-flight"):
            self.rows[key].woken = True
        elif key in self.keys("backoff") + self.keys("unschedulable") and not self.rows[key].insist:
            self.move(key, "active")
            return True
        return False

    def pop_nowait(self):
        key = self.keys("active")[0]
        self.move(key, "in-flight")
        self.rows[key].attempts += 1
        return self.rows[key].job

    def done(self, key):
        if key in self.keys("in-flight"):
            del self.rows[key]

    def add_unschedulable_if_not_present(self, job, insist):
        row = self.admit(job)
        if row.place == "in-flight":
            row.job = job
        elif row.insist or not insist:
            return
        row.attempts = max(row.attempts, 1)
        if row.woken and not insist:
            self.move(job.key, "active")
        elif row.attempts > len(WAITS) and not insist:
            self.move(job.key, "unschedulable")
        else:
            self.move(job.key, "backoff", self.clock() + WAITS[: row.attempts][-1], insist)

    def flush_backoff(self):
        due = [key for key in self.keys("backoff") if self.rows[key].deadline <= self.clock()]
        for key in due:
            self.move(key, "active")
        return len(due)

    def state(self, key):
        row = self.rows.get(key)
        return row and QueueState(row.place, row.attempts, row.deadline, row.entered, row.arrival, row.insist)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("names", [["priority"], ["fair"], ["priority", "fair", "affinity"], ["fair", "priority"]])
def test_the_queue_agrees_with_the_model(names, seed, monkeypatch):
    # Small bounds bring the rare paths within a short run.
    monkeypatch.setattr(heaps, "STALE_ALLOWANCE", seed % 3)
    monkeypatch.setattr(heaps, "MAX_RUNS", 1 + seed)
    rng, clock, shares = random.Random(seed), ManualClock(), dict.fromkeys(NAMESPACES, 0)

    def rank(job):
        fields = {"priority": -job.priority, "fair": shares[job.namespace], "affinity": not job.has_affinity}
        return [fields[name] for name in names]

    queue = PriorityQueue(orders.named(names, share_of=shares.get), clock, WAITS[0], WAITS[-1])
    model = Model(clock, rank)

    def both(method, *arguments, **options):
        result = getattr(queue, method)(*arguments, **options)
        assert result == getattr(model, method)(*arguments, **options)
        return result

    for _ in range(1500):
        job = Job(str(rng.randrange(40)), rng.randrange(4), rng.choice(NAMESPACES), has_affinity=rng.random() < 0.5)
        match rng.choice(["add"] * 6 + ["try"] * 4 + ["delete", "activate", "done", "fail", "tick", "share", "other"]):
            case "add":
                both("add", job)
            case "try" if rng.random() < 0.2:
                upcoming = queue.upcoming(limit := rng.randrange(6))
                assert len(upcoming) <= limit and (upcoming or not limit or not queue.active_count)
                taken = upcoming[: rng.randint(0, len(upcoming))]
                assert queue.pop_upcoming(len(taken)) == taken == [model.pop_nowait() for _ in taken]
            case "try" if queue.active_count:
                job = both("pop_nowait")
                if rng.random() < 0.2:
                    both("activate", job.key)
                if rng.random() < 0.8:
                    both("add_unschedulable_if_not_present", job, insist=rng.random() < 0.1)
            case "delete" | "activate" | "done" as method:
                both(method, job.key)
            case "fail":
                both("add_unschedulable_if_not_present", job, insist=rng.random() < 0.5)
            case "tick":
                clock.advance(rng.choice([0.25, 1]))
                both("flush_backoff")
            case "share":
                shares[job.namespace] = rng.randrange(3)
                queue.share_changed(job.namespace)
            case "other":
                assert [sorted(queue.keys(place)) for place in PLACES] == [sorted(model.keys(p)) for p in PLACES]
                assert sorted(queue.keys("active"), key=queue.sort_key) == model.keys("active")
                deadlines = [model.rows[key].deadline for key in model.keys("backoff")]
                assert queue.next_deadline() == min(deadlines, default=None)
                if rng.random() < 0.3:
                    queue.reorder(queue.order)
                elif job.key in queue and queue.state(job.key).place != "in-flight":
                    queue.restore(model.rows[job.key].job, queue.state(job.key))
        both("state", job.key)
        metrics, places = queue.metrics(), [row.place for row in model.rows.values()]
        counts = [metrics.active, metrics.backoff, metrics.unschedulable, metrics.in_flight]
        assert counts == [places.count(place) for place in PLACES]
    assert drain(queue) == model.keys("active")
