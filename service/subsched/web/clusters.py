"""The operations that list clusters and their nodes."""

import msgspec

from subsched.engine import Engine
from subsched.explain import listings
from subsched.model.api import FleetMap, Page
from subsched.model.names import qualified_name
from subsched.model.objects import Node
from subsched.model.reports import ClusterReport
from subsched.runtime.service import Service
from subsched.web.fleets import fleet_named, found, warm_engine
from subsched.web.paging import first_keys, ranked, reported, unranked
from subsched.web.queries import ClusterListing, InFleet, Named, NodeListing


class Clusters:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def list_clusters(self, query: ClusterListing) -> Page[msgspec.Raw]:
        """List clusters."""
        engine, admits_labels, figure_by_name = self._engine(query), query.label_rule(), {}
        if query.sort != "name":
            figures = listings.cluster_figures(engine, query.sort.removeprefix("-"))
            figure_by_name = dict(zip(listings.cluster_names(engine), figures, strict=True))

        def matching(names: list[str]) -> list[str]:
            names = [name for name in query.named(names) if admits_labels(listings.cluster_labels(engine, name))]
            if not figure_by_name:
                return names
            return [ranked(name, figure_by_name[name], descending=query.sort.startswith("-")) for name in names]

        page = await first_keys(listings.cluster_names(engine, query.state), matching, query.after, query.limit)
        return await reported(
            page, lambda key: listings.cluster_report(engine, unranked(key) if figure_by_name else key)
        )

    async def get_cluster(self, query: Named) -> ClusterReport:
        """Show one cluster."""
        return found(listings.cluster_report(self._engine(query), query.qualified), "cluster", query.qualified)

    async def list_nodes(self, query: NodeListing) -> Page[msgspec.Raw]:
        """List nodes. Each is named by its cluster's namespace and name, and its own."""
        engine, admits_labels = self._engine(query), query.label_rule()
        cluster = query.cluster and qualified_name(query.cluster, "cluster")

        def matching(nodes: list[Node]) -> list[str]:
            return query.named([f"{node.cluster}/{node.name}" for node in nodes if admits_labels(node.labels)])

        nodes = found(listings.nodes(engine, cluster), "cluster", cluster)
        page = await first_keys(nodes, matching, query.after, query.limit)
        return await reported(page, lambda key: listings.node_report(engine, *key.rsplit("/", 1)))

    async def get_map(self, query: InFleet) -> FleetMap:
        """Give the load of every cluster."""
        engine = self._engine(query)
        names, loads, are = (
            listings.cluster_names(engine),
            listings.cluster_loads(engine),
            listings.cluster_states(engine),
        )
        return FleetMap(names, loads, are["ready"], are["overcommitted"], are["cordoned"])

    def _engine(self, query: InFleet) -> Engine:
        return warm_engine(fleet_named(self._service, query.fleet))
