"""The progress of drains."""

import anyio.lowlevel

from subsched.explain.drains import DrainSurvey
from subsched.model.names import qualified_name
from subsched.model.reports import DrainReport
from subsched.runtime.service import Service
from subsched.web.fleets import fleet_named, leading_engine
from subsched.web.paging import in_turns
from subsched.web.queries import Draining

COUNTED_PER_TURN = 200


class Drains:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def get_drains(self, query: Draining) -> DrainReport:
        """Say what is left on draining clusters, and what cannot leave and why."""
        names = [qualified_name(name, "clusters") for name in query.clusters.split(",")] if query.clusters else []
        fleet = fleet_named(self._service, query.fleet)
        survey, starts = DrainSurvey(leading_engine(fleet), names, query.limit), fleet.drain_starts
        await anyio.lowlevel.checkpoint()
        survey.report.progress = starts.progress(set(survey.report.clusters)) if starts else []
        async for some in in_turns(survey.holders, COUNTED_PER_TURN):
            survey.count(some)
        async for [subscription] in in_turns(survey.stuck, 1):  # each takes a dry run
            survey.describe(subscription)
        return survey.report
