"""What a hub's other schedulers have placed. It takes room as their statuses say, and nothing here can move it."""

from subsched.engine.intake.adoption import as_running, discount_usage
from subsched.engine.intake.feeds import FeedSources
from subsched.engine.state import State
from subsched.fleet.placements import CLUSTER, NOWHERE
from subsched.model import objects

READER = "Other"  # its kind among the readers of feeds, where the subscription itself may be filed too


class OthersPlacements:
    def __init__(self, state: State, sources: FeedSources) -> None:
        self._state, self._sources = state, sources
        self._specs: dict[str, objects.Subscription] = {}
        self.stale: set[str] = set()

    def put(self, key: str, spec: objects.Subscription | None) -> None:
        """With None, it is gone or has become ours."""
        spec = spec if spec and spec.is_from_hub and spec.adopted else None
        if (old := self._specs.pop(key, None)) or spec:
            self._sources.refile(f"{READER}/{key.partition('/')[2]}", old, spec)
            self.stale.add(key)
        if spec:
            self._specs[key] = spec

    def reconsider(self, key: str) -> None:
        """Its feeds may resolve otherwise, or it has gained or lost a decision."""
        if self._specs and (key := f"Subscription/{key.partition('/')[2]}") in self._specs:
            self.stale.add(key)

    def recount(self) -> None:
        state, stale, self.stale = self._state, self.stale, set()
        for key in sorted(stale):
            spec, old, new = self._specs.get(key), state.others.pop(key, NOWHERE), NOWHERE
            if spec and key not in state.store.decisions.entries:  # a frozen decision has its own reservations
                # With no past, further kinds stay part of the usage: more load here could shed what runs.
                new = state.others[key] = as_running(state.fleet, spec, self._sources.resolve(key, spec, None)[1])
            if not new.same_as(old):
                state.fleet.ledger.replace_load(old, new)
                state.clusters_to_note.update(new.cells[CLUSTER].tolist())
                if not old.packed and not state.following:
                    discount_usage(state.fleet, new, NOWHERE)
