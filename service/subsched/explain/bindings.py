"""Where a subscription may be bound without replicas, and what else would fit on a cluster."""

from collections.abc import Iterable, Mapping

from subsched.engine import Engine
from subsched.fleet.accounts import FREE, UNLIMITED
from subsched.model.objects import Strategy
from subsched.placement.profile import PluginFailed
from subsched.placement.tables.standing import LEAVE


def idle_bindings(engine: Engine, key: str, bound: Iterable[str], *, is_placed: bool) -> set[str]:
    """Those of some clusters that it need not leave, and for a placed Static subscription all that are eligible."""
    state, subscription = engine.state, engine.state.subscriptions.get(key)
    if subscription is None or subscription.spec is None:
        return set(bound)
    clusters, problem = state.fleet.clusters, state.describe(subscription)
    stays = problem.candidates.standing != LEAVE
    if problem.candidates.draining is not None:
        stays &= ~problem.candidates.draining
    names = {name for name in bound if name in clusters.rows and stays[clusters.rows[name]]}
    if is_placed and subscription.policy.strategy is Strategy.STATIC and not problem.candidates.groups:
        try:
            rows = problem.profile.with_plugins(problem).candidates.rows
        except PluginFailed:
            return names
        names.update(clusters.names[row] for row in rows.tolist())
    return names


def refusals(engine: Engine, key: str) -> dict[str, str]:
    """By cluster: why it takes no new replicas of a subscription."""
    state, subscription = engine.state, engine.state.subscriptions[key]
    problem, clusters = state.describe(subscription), state.fleet.clusters
    gone = {name: "is gone" for name, row in clusters.rows.items() if not clusters.present[row]}
    refused = problem.profile.candidates.refused(problem.candidates)
    return gone | {clusters.names[row]: refusal.one for refusal, rows in refused for row in rows.tolist()}


def has_room_for(engine: Engine, cluster: str, amounts: Mapping[str, int]) -> bool:
    """Beside all that is reserved."""
    fleet = engine.state.fleet
    if (row := fleet.clusters.rows.get(cluster)) is None:
        return True
    free = dict(zip(fleet.requests.resource_ids, fleet.ledger.table[FREE, :, row].tolist(), strict=True))
    return all(
        amount <= free[name] or free[name] == UNLIMITED for name, amount in amounts.items() if amount and name in free
    )
