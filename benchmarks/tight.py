"""How many subscriptions `plan` refuses although they are known to fit."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.figure import Figure
from benchmarks.lab import Lab
from benchmarks.rig.build import Build, decisions_in
from benchmarks.workloads.events import Workload
from benchmarks.workloads.tight import Layout, Problem, problems
from chaos.waiting import Failure
from subsched.model.decision import Decision

OF_EACH_KIND = 100
MAX_REFUSED_BY_SLACK = {0.15: 0, 0.0: 6}


def tight(lab: Lab) -> Iterator[Figure]:
    """600 small problems that are built around a known placement, with 15% to spare and with nothing"""
    for slack, most in MAX_REFUSED_BY_SLACK.items():
        posed = problems(lab.scaled(OF_EACH_KIND), slack)
        refused = _refused_by_kind(lab, lab.ours, posed)
        detail = ", ".join([f"of {len(posed)}", *(f"{count} {kind}" for kind, count in refused.most_common())])
        if lab.other:
            detail += f"; the other build refuses {_refused_by_kind(lab, lab.other, posed).total()}"
        yield Figure(f"tight fits, {slack:.0%} to spare", refused.total(), "refused", "at most", most, detail)


def _refused_by_kind(lab: Lab, build: Build, posed: list[Problem]) -> Counter[str]:
    records = [record for problem in posed for record in problem.records()]
    output = lab.folder / "decisions.jsonl"
    build.seconds("plan", Workload(records, []).write(lab.folder / "events.jsonl"), output)
    placed = {each.subscription: each for each in decisions_in(output) if each.phase == "Scheduled"}
    refused = Counter[str]()
    for problem in posed:
        if (decision := placed.get(f"{problem.kind}/{problem.name}")) is None:
            refused[problem.kind] += 1
        elif not problem.is_solved_by(_layout(decision)):
            raise Failure(f"the placement of {decision.subscription} in {output} breaks a constraint")
    return refused


def _layout(decision: Decision) -> Layout:
    layout = Layout()
    for feed, counts in decision.replicas.items():
        by_place = (
            decision.nodes[feed][0] if decision.nodes else dict(zip(decision.binding_clusters, counts, strict=True))
        )
        layout.update({(_index(feed), _index(place)): count for place, count in by_place.items()})
    return layout


def _index(name: str) -> int:
    return int(name.rpartition("-")[2])
