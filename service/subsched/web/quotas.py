"""Teams against their quotas, and what the waiting lack."""

from collections import Counter

import msgspec

from subsched.engine import Engine
from subsched.explain import quotas
from subsched.model.api import Page
from subsched.runtime.service import Service
from subsched.web.fleets import fleet_named, leading_engine
from subsched.web.paging import KEYS_PER_TURN, first_keys, in_turns, ranked, reported, unranked
from subsched.web.queries import QuotaListing


class Quotas:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def list_quotas(self, query: QuotaListing) -> Page[msgspec.Raw]:
        """List the namespaces that have a quota, hold something or wait, with what each uses, borrows and lacks."""
        engine, by_name = leading_engine(fleet_named(self._service, query.fleet)), query.sort == "name"

        def matching(names: list[str]) -> list[str]:
            names = query.named(names)
            if by_name:
                return names
            return [ranked(name, quotas.waiting_subscriptions(engine, name), descending=True) for name in names]

        page = await first_keys(quotas.namespaces(engine), matching, query.after, query.limit)
        return await reported(page, lambda key: quotas.quota_report(engine, key if by_name else unranked(key)))


async def waiting_demand(engine: Engine) -> dict[str, int]:
    total = Counter[str]()
    async for some in in_turns(quotas.waiting_namespaces(engine), KEYS_PER_TURN):
        total.update(quotas.waiting_demand(engine, some))
    return total
