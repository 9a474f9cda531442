from dataclasses import dataclass


@dataclass
class Job:
    key: str
    priority: int = 0
    namespace: str = "default"
    pinned: bool = False
    has_affinity: bool = False
    has_tolerations: bool = False
    total_request: tuple = (0, 0)


def filled(queue, *jobs):
    for job in jobs:
        queue.add(job)
    return queue


def drain(queue):
    """Pop everything in activeQ, and give the keys."""
    return [queue.pop_nowait().key for _ in range(queue.active_count)]


def fail(queue, **options):
    queue.add_unschedulable_if_not_present(queue.pop_nowait(), **options)
