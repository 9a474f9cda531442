"""The agent's accounts of its own cluster, against which it checks each decision with the scheduler's rules."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from subsched.fleet.fleet import Fleet
from subsched.fleet.ledger import Charge
from subsched.fleet.placements import COUNT, NO_NODE, NODE, NOWHERE, Placement, PodSet, gathered, make_cells
from subsched.fleet.requests import Request, needs_shown
from subsched.model.config import ProfileConfig
from subsched.model.decision import Decision
from subsched.model.objects import Cluster, Node, Policy, Rejection, Strategy, Subscriber, Subscription
from subsched.model.shown_rules import rules_shown
from subsched.placement.conflicts import node_shortage
from subsched.placement.filters.node_refusals import node_refusal
from subsched.placement.problem import Problem
from subsched.placement.profile import Profile
from subsched.placement.solve import give_up_only

ByNode = Counter[int]  # replicas by node row

_PACKED = Subscription("", Policy(Strategy.BINPACK, (Subscriber(),)), ())


class NodeChecker:
    """Keeps the accounts of one cluster. Only what a decision adds is judged, so what runs is never rejected."""

    def __init__(self, cluster: str, nodes: Iterable[Node]) -> None:
        self._name = cluster
        self._fleet = Fleet()
        self._fleet.put_cluster(cluster, Cluster(cluster))
        self._profile = Profile(self._fleet, ProfileConfig())
        self._booked: dict[str, dict[str, tuple[Request, ByNode]]] = {}  # by decision key, then by feed
        self._fleet.charges = self._charges
        self.set_nodes(nodes)

    def set_nodes(self, nodes: Iterable[Node]) -> None:
        by_name = {node.name: replace(node, cluster=self._name) for node in nodes}
        for name in sorted({name for _, name in self._fleet.nodes.rows} | by_name.keys()):
            self._fleet.put_node(self._name, name, by_name.get(name))
        self._fleet.refresh()

    def check(self, decision: Decision) -> Rejection | None:
        """Book a decision, or keep the last one that was accepted and say why."""
        accepted = self._booked.get(decision.key, {})
        problem = self._book(decision, judge=True)
        if problem is None:
            return None
        self.forget(decision.key)
        for feed, (request, replicas) in accepted.items():
            self._add(decision.key, feed, request, replicas)
        # Replicas whose requests grew were not accepted at their new size.
        shown = {feed: self._fleet.request(needs_shown(requests)) for feed, requests in decision.requests.items()}
        counts = {
            feed: replicas.total()
            for feed, (request, replicas) in accepted.items()
            if feed in shown and not shown[feed].growth_over(request)
        }
        return Rejection(
            decision.subscription, self._name, decision.revision, decision.uid, problem, decision.kind, counts
        )

    def adopt(self, decision: Decision) -> None:
        """Book a decision without judging it."""
        self._book(decision, judge=False)

    def forget(self, key: str) -> None:
        for request, replicas in self._booked.pop(key, {}).values():
            self._charge(request, replicas, -1)

    def _book(self, decision: Decision, judge: bool) -> str | None:
        key, before = decision.key, self._booked.get(decision.key, {})
        self.forget(key)
        if self._name not in decision.binding_clusters:
            return None
        at = decision.binding_clusters.index(self._name)
        # All that runs already is booked before anything new is judged.
        additions = [
            (feed, *self._keep_running(decision, feed, at, before.get(feed)))
            for feed, counts in decision.replicas.items()
            if counts and counts[at]
        ]
        for feed, request, named, unnamed in additions:
            ran = before[feed][1] if feed in before else ByNode()  # those that grow in place meet no rule anew
            problem = node_refusal(self._fleet, request.needs.nodes, named - (ran - self._running(key, feed)), ran)
            problem = problem or node_shortage(self._fleet, request, named)
            self._add(key, feed, request, named)
            if unnamed and not problem:
                self._add(key, feed, request, found := self._find_nodes(request, unnamed, self._running(key, feed)))
                if found[NO_NODE]:
                    problem = f"no node has room for {found[NO_NODE]} of {unnamed} new replicas of {feed}"
            if problem and judge:
                return problem
        return None

    def _keep_running(
        self, decision: Decision, feed: str, at: int, old: tuple[Request, ByNode] | None
    ) -> tuple[Request, ByNode, int]:
        """Book the replicas of a feed that stay as they are. Gives the new ones on named nodes, and how many more."""
        needs = replace(needs_shown(decision.requests[feed]), nodes=rules_shown((decision.node_rules or {}).get(feed)))
        request, left = self._fleet.request(needs), decision.replicas[feed][at]
        by_name = decision.nodes[feed][at] if decision.nodes and decision.nodes.get(feed) else {}
        named, kept = Counter({self._fleet.node_row(0, name): count for name, count in by_name.items()}), ByNode()
        if old is not None and not request.growth_over(old[0]):
            for row, count in sorted(old[1].items()):
                kept[row] = min(count, named[row] if named else left)
                left -= kept[row]
            self._add(decision.key, feed, request, kept)
        return request, named - kept, left - (named - kept).total()

    def _running(self, key: str, feed: str) -> ByNode:
        booked = self._booked.get(key, {})
        return booked[feed][1] if feed in booked else ByNode()

    def _find_nodes(self, request: Request, replicas: int, running: ByNode) -> ByNode:
        """The scheduler does not know this cluster's nodes, so name some as it would."""
        fleet, profile, pod_sets = self._fleet, self._profile, (PodSet("", request, replicas),)
        candidates = profile.candidates[_PACKED.policy].beside(self._placement(request, running))
        accounts = candidates, fleet.ledger.table, fleet.quotas.uncapped
        problem = Problem("", _PACKED, 0, pod_sets, (), NOWHERE, "", profile, *accounts)
        cells = give_up_only(
            problem.holding(self._placement(request, Counter({NO_NODE: replicas})), "")
        ).placement.cells
        return Counter(dict(zip(cells[NODE].tolist(), cells[COUNT].tolist(), strict=True)))

    def _add(self, key: str, feed: str, request: Request, replicas: ByNode) -> None:
        self._charge(request, replicas, 1)
        booked = self._booked.setdefault(key, {})
        booked[feed] = request, replicas + booked.get(feed, (request, ByNode()))[1]

    def _charges(self) -> Iterator[Charge]:
        return (("", self._placement(*one), 1, 0) for feeds in self._booked.values() for one in feeds.values())

    def _charge(self, request: Request, replicas: ByNode, sign: int) -> None:
        ledger = self._fleet.ledger
        ledger.charge(ledger.table, ledger.quotas.uncapped.copy(), self._placement(request, replicas), sign)

    def _placement(self, request: Request, replicas: ByNode) -> Placement:
        cells = make_cells([(0, 0, row, count) for row, count in replicas.items()])
        return gathered([PodSet("", request)], cells, self._fleet.clusters.name_rank)
