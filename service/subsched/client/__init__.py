"""A typed async client: send objects to a scheduler, and read its decisions.

async with connect(kafka="localhost:9092") as client:
    keys = await client.apply(subscription)
    decisions = await client.wait(*keys)
"""

from subsched.client.client import Client, DecisionStream, connect
from subsched.client.clusters import ClusterState
from subsched.client.transport import ClientError
from subsched.model.decision import Decision
from subsched.model.errors import InvalidInput
from subsched.model.history import HistoryEntry, HistoryPage
from subsched.model.reports import DrainReport, Explanation, NodeReport, QuotaReport, SubscriptionReport, WhatIf

__all__ = [
    "Client",
    "ClientError",
    "ClusterState",
    "Decision",
    "DecisionStream",
    "DrainReport",
    "Explanation",
    "HistoryEntry",
    "HistoryPage",
    "InvalidInput",
    "NodeReport",
    "QuotaReport",
    "SubscriptionReport",
    "WhatIf",
    "connect",
]
