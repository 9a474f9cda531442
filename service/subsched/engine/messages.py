"""A decision's message: why something is missing, and which settings had no effect."""

from subsched.engine.entry import Entry
from subsched.engine.state import State
from subsched.fleet.cells import CLUSTER
from subsched.model.names import first_few
from subsched.placement.claim import Plan
from subsched.placement.diagnosis import diagnose
from subsched.placement.profile import PluginFailed

MAX_NAMED_FIELDS = 8


def message(state: State, entry: Entry, plan: Plan) -> str:
    text = plan.diagnosis or plan.detail
    if plan.short is not None and not plan.diagnosis:
        try:
            text = diagnose(state.planner.draft(entry, state.fleet.ledger.books), plan)
        except PluginFailed as failure:
            text = str(failure)
    ignored = entry.terms.ignored
    for want in entry.wants:
        needs = want.demand.needs
        ignored += needs.ignored
        if needs.nodes.selector and not all(state.fleet.nodes.reported[s.cells[CLUSTER]].all() for s in entry.shares):
            ignored += ("nodeSelector on clusters that report no nodes",)
    if not ignored:
        return text
    named = first_few(list(dict.fromkeys(ignored)), MAX_NAMED_FIELDS)
    return f"{text}{'; ' if text else ''}these settings have no effect here: {named}"
