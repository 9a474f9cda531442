"""Scheduling queues with backoff. They need nothing else of the service."""

from subsched.queue import orders
from subsched.queue.fifo import FIFOQueue
from subsched.queue.interface import (
    DifferentNames,
    NoMatchingItem,
    Place,
    QueueClosed,
    QueueEmpty,
    QueueMetrics,
    QueueState,
    SchedulingQueue,
)
from subsched.queue.priority import PriorityQueue
from subsched.queue.waiting import ManualClock

__all__ = [
    "DifferentNames",
    "FIFOQueue",
    "ManualClock",
    "NoMatchingItem",
    "Place",
    "PriorityQueue",
    "QueueClosed",
    "QueueEmpty",
    "QueueMetrics",
    "QueueState",
    "SchedulingQueue",
    "orders",
]
