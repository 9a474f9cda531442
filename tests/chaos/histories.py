"""Short topics for the checker to judge."""

import json
from dataclasses import replace

from chaos.checker import check
from chaos.clusters import fleet_objects
from chaos.history import History, Record
from chaos.traffic import Subscription

SMALL, LARGE, NODES = "east/small", "east/large", "east/nodes"  # 16 cores, 64 cores, and nodes of 4 and more
WEB = Subscription("web", "u-web", replicas=10)
API = Subscription("api", "u-api", replicas=10)


def scaled(subscription, replicas):
    return replace(subscription, replicas=replicas, generation=subscription.generation + 1)


def decided(subscription, revision, counts, phase="Scheduled", **fields):
    """It is made a second after the revision before it. All events are sent at 0."""
    return subscription.key, {
        "subscription": f"load/{subscription.name}",
        "uid": subscription.uid,
        "observedGeneration": subscription.generation,
        "revision": revision,
        "time": revision,
        "phase": phase,
        "reason": phase,
        "bindingClusters": list(counts),
        "replicas": {"app": list(counts.values())},
        "cause": {"what": "Deleted" if phase == "Deleted" else "Created" if revision == 1 else "Updated"},
        **fields,
    }


def deleted(subscription, revision):
    return [decided(subscription, revision, {}, "Deleted"), (subscription.key, None)]


def records(*transactions):
    found, offset = [], 0
    for transaction in transactions:
        for key, value in transaction:
            body = value if isinstance(value, dict) else {}
            found.append(Record(offset, body.get("time", 0), key, json.dumps(body).encode() if body else value))
            offset += 1
        offset += 1
    return found


def violations(events, *transactions, letters=(), own=(), settled=True):
    """`letters` are indices into the events. After those, a leader writes `own` and each Rebalance's tombstone."""
    fleet = list(fleet_objects())
    sent = [(each.key, each.render()) if isinstance(each, Subscription) else each for each in events]
    dead_letters = records([("", {"offset": len(fleet) + index}) for index in letters])
    tombstones = [(key, None) for key, _ in sent if key.startswith("Rebalance/")]
    topic, end = records([*fleet, *sent, *own, *tombstones]), len(fleet) + len(sent)
    return check(History(topic[:end], records(*transactions), dead_letters, topic[end:]), settled=settled)


def faults(*history, **options):
    return [violation.kind for violation in violations(*history, **options)]
