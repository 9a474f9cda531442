"""What is where it should not be: stranded, on a draining cluster, or beyond what a cluster has.

The figures for the whole fleet come from the ledger's arrays, so that a scrape does not go through the subscriptions.
"""

from collections import Counter
from itertools import chain
from typing import get_args

import numpy as np

from subsched.engine.state import State
from subsched.engine.subscription import Subscription
from subsched.fleet.accounts import PODS_ID, RESERVED
from subsched.fleet.clusters import UP
from subsched.fleet.compiled import Mask
from subsched.fleet.placements import CLUSTER, COUNT
from subsched.fleet.reservations import OWNER, VACANT
from subsched.model.reports import DrainState


def not_ready(state: State) -> Mask:
    """By cluster row. That includes the silent, and those that a placement names and that have never reported."""
    return state.fleet.clusters.down_since < UP


def draining(state: State) -> Mask:
    return state.fleet.clusters.mask([*state.fleet.clusters.draining])


def held_on(state: State, subscription: Subscription, clusters: Mask) -> dict[str, int]:
    """Its replicas by cluster name; 0 where it is only bound."""
    cells, names, held = subscription.placement.cells, state.fleet.clusters.names, Counter[str]()
    for row, count in cells[:, clusters[cells[CLUSTER]]][[CLUSTER, COUNT]].T.tolist():
        held[names[row]] += count
    return dict(sorted(held.items()))


def holders(state: State, clusters: Mask) -> list[Subscription]:
    owners = state.fleet.ledger.holders_on(clusters) if clusters.any() else []
    return [one for owner in owners if not owner % 2 and (one := state.by_number[owner // 2])]  # odd: a nomination


def replicas_on(state: State, clusters: Mask) -> int:
    return int(state.fleet.ledger.table[RESERVED, PODS_ID, np.flatnonzero(clusters)].sum())


def overcommitted(state: State) -> Mask:
    """Those with a node that is, too."""
    ledger, nodes, present = state.fleet.ledger, state.fleet.nodes, state.fleet.clusters.present
    is_over = ledger.overdrawn(np.arange(len(present)))
    is_over[nodes.cluster[nodes.members[ledger.overdrawn(ledger.first_node + nodes.members)]]] = True
    return is_over & present


def overcommitted_clusters(state: State) -> int:
    return int(np.count_nonzero(overcommitted(state)))


def moves_by_state(state: State) -> dict[str, int]:
    return {"under_way": len(state.turns.under_way), "waiting": len(state.turns.in_line) + len(state.turns.called)}


def drain_states(state: State) -> dict[int, DrainState]:
    """By cluster row. A drain is stuck while nothing that is left has a step under way, or waits for its turn."""
    rows = draining(state) & ~state.fleet.clusters.deleted
    if not rows.any():
        return {}
    slots, turns = state.fleet.ledger.slots, state.turns
    is_left = (slots[:, OWNER] != VACANT) & rows.take(slots[:, CLUSTER], mode="clip")
    clusters, numbers = slots[is_left, CLUSTER], slots[is_left, OWNER] // 2
    moves = np.zeros(len(state.by_number), np.bool_)
    moves[[one.number for one in chain(turns.under_way, turns.called, turns.in_line)]] = True
    holding, moving = map(state.fleet.clusters.mask, (clusters, clusters[moves[numbers]]))
    return {
        row: "moving" if moving[row] else "stuck" if holding[row] else "empty" for row in np.flatnonzero(rows).tolist()
    }


def drains_by_state(state: State) -> dict[str, int]:
    counts = Counter[str](drain_states(state).values())
    return {name: counts[name] for name in get_args(DrainState)}
