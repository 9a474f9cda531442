"""The routes."""

from functools import cache

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from subsched.model import api
from subsched.model.config import Config
from subsched.model.decision import Decision
from subsched.model.errors import InvalidInput
from subsched.model.history import HistoryPage
from subsched.model.reports import ClusterReport, DrainReport, Explanation, SubscriptionReport, WhatIf
from subsched.runtime.service import Service
from subsched.web.clusters import Clusters
from subsched.web.decisions import Decisions
from subsched.web.drains import Drains
from subsched.web.events import Events
from subsched.web.fleets import OnlyTheLeader
from subsched.web.guard import DASHBOARD, OPENAPI_PATH, PAGE, STATIC_PREFIX
from subsched.web.health import Health
from subsched.web.history import History
from subsched.web.objects import Objects
from subsched.web.openapi import openapi
from subsched.web.operation import Operation
from subsched.web.pacing import Activity
from subsched.web.quotas import Quotas
from subsched.web.relay import Relay
from subsched.web.replies import JSON_LINES, own_fault, refusal, reply
from subsched.web.slots import Slots
from subsched.web.subscriptions import Subscriptions
from subsched.web.summaries import Summaries
from subsched.web.whatif import WhatIfs

MAX_LISTINGS = 4  # each holds a copy of the keys, and a page
MAX_LARGE_BODIES = 4


class App(Starlette):
    def __init__(self, service: Service, config: Config, *, instance: str, embedded: bool) -> None:
        health = Health(service, instance=instance, embedded=embedded)
        subscriptions, clusters, summaries = Subscriptions(service), Clusters(service), Summaries(service)
        self.decisions = Decisions(service)
        self.relay = Relay()
        self.activity = Activity(service)
        what_ifs, events = WhatIfs(service, config), Events(service, embedded=embedded)
        listings, bodies = Slots(MAX_LISTINGS, "listings"), Slots(MAX_LARGE_BODIES, "large bodies")
        operations = [
            Operation("/status", health.get_status, api.Status),
            Operation("/config", health.get_config, api.ConfigReport),
            Operation("/overview", summaries.get_overview, api.Overview),
            Operation("/subscriptions", subscriptions.list_subscriptions, api.SubscriptionPage, slots=listings),
            Operation("/subscriptions/{namespace}/{name}", subscriptions.get_subscription, SubscriptionReport),
            Operation("/explain/{namespace}/{name}", subscriptions.explain_subscription, Explanation),
            Operation("/clusters", clusters.list_clusters, api.ClusterPage, slots=listings),
            Operation("/clusters/{namespace}/{name}", clusters.get_cluster, ClusterReport),
            Operation("/nodes", clusters.list_nodes, api.NodePage, slots=listings),
            Operation("/quotas", Quotas(service).list_quotas, api.QuotaPage, slots=listings),
            Operation("/object", Objects(service).get_object, api.HeldObject),
            Operation("/drains", Drains(service).get_drains, DrainReport, slots=listings),
            Operation("/map", clusters.get_map, api.FleetMap),
            Operation("/queues", summaries.get_queues, api.Queues),
            Operation("/decisions", self.decisions.follow_decisions, Decision, JSON_LINES),
            Operation("/decisions/recent", self.decisions.recent_decisions, api.RecentDecisions),
            Operation("/history", History(service).list_history, HistoryPage),
            Operation("/what-if", what_ifs.what_if, WhatIf, slots=bodies, precheck=what_ifs.check_free),
            Operation(
                "/events", events.post_events, api.Receipt, changes=True, slots=bodies, precheck=events.check_taken
            ),
        ]
        self.reading_paths = {each.route.path for each in operations if not each.changes}
        document = cache(lambda: openapi(operations))
        routes = [
            Route("/healthz", health.alive),
            Route("/readyz", health.ready),
            Route("/metrics", health.metrics),
            *(operation.route for operation in operations),
            Route(OPENAPI_PATH, lambda _: reply(document())),
            Route("/", lambda _: FileResponse(PAGE)),
            Mount(STATIC_PREFIX, StaticFiles(directory=DASHBOARD)),
        ]
        handlers = {
            OnlyTheLeader: self.relay.respond,
            HTTPException: refusal,
            InvalidInput: refusal,
            Exception: own_fault,
        }
        super().__init__(routes=routes, exception_handlers=handlers)
