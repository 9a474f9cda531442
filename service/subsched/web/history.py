"""Why placements changed. It is read from the log, so any instance can answer, whatever its role."""

import anyio
from starlette.exceptions import HTTPException

from subsched.model.history import HistoryPage, HistoryQuery
from subsched.model.names import checked_name, qualified_name
from subsched.runtime.history.lookup import look_up
from subsched.runtime.ports import Denied, LogError, NoHistory
from subsched.runtime.service import Service
from subsched.web.fleets import fleet_named
from subsched.web.queries import HistoryListing

MAX_LOOKUPS = 2  # at once: they share the loop with the scheduler
LOOKUP_SECONDS = 60


class History:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._turns = anyio.Semaphore(MAX_LOOKUPS)

    async def list_history(self, query: HistoryListing) -> HistoryPage:
        """List the changes of placements with their causes, newest first."""
        fleet = fleet_named(self._service, query.fleet)
        wanted = HistoryQuery(
            subscription=query.subscription and qualified_name(query.subscription, "subscription"),
            kind=query.kind,
            cluster=query.cluster and qualified_name(query.cluster, "cluster"),
            namespace=query.namespace and checked_name(query.namespace, "namespace"),
            since=query.since,
        )
        try:
            with anyio.fail_after(LOOKUP_SECONDS):
                async with self._turns:
                    page = await look_up(fleet.log, wanted, query.limit, query.after)
        except (NoHistory, Denied) as error:
            problem = fleet.history_problem
            raise HTTPException(409, f"there is no history: {problem}" if problem else str(error)) from error
        except LogError as error:
            raise HTTPException(503, str(error)) from error
        except TimeoutError as error:
            raise HTTPException(504, f"the history was not read within {LOOKUP_SECONDS} s") from error
        if fleet.history_problem:
            page.warning = f"history is no longer written: {fleet.history_problem}"
        return page
