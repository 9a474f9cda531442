"""The ResourcesFit plugin: PreFilter (`Demand`), Filter and Score (`survey`), the choice of nodes, CheckConflicts."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, field

from subsched.fleet.books import Books
from subsched.fleet.cells import CLUSTER, Cells
from subsched.fleet.compiled import Ints, address
from subsched.fleet.demands import Demand, needs_nodes
from subsched.fleet.fleet import Fleet
from subsched.model.config import Section
from subsched.model.objects import CPU, MEMORY, PODS, NodeRules
from subsched.model.quantity import resource_name
from subsched.placement import room
from subsched.placement.sheet import LIMIT, ROW, SCORE
from subsched.placement.taint_toleration import PluginWeight


class ResourcesFitSettings(Section, frozen=True):
    weight: PluginWeight = 1
    scoring_mode: Literal["LeastAllocated", "MostAllocated"] = "LeastAllocated"
    resource_weights: dict[str, Annotated[int, Meta(ge=1, le=100)]] = field(default_factory=dict)


class OverCommitted(AssertionError):
    """The scheduler's own fault: it chose a place that has no room."""


class ResourcesFit:
    def __init__(self, fleet: Fleet, settings: ResourcesFitSettings) -> None:
        self.weight = settings.weight
        self.packs = settings.scoring_mode == "MostAllocated"
        self._fleet = fleet
        self._resource_weights = {resource_name(name): weight for name, weight in settings.resource_weights.items()}
        self._idle_score, self._score_per_percent = (
            (0, self.weight) if self.packs else (100 * self.weight, -self.weight)
        )

    def survey(self, books: Books, columns: Ints, demand: Demand) -> Ints:
        """A fresh sheet: how many more replicas each cluster has room for, and its score."""
        weights = self.scoring(demand)[0]
        sheet = room.survey(books.clusters, columns, demand.request, weights, self._idle_score, self._score_per_percent)
        rules, nodes = demand.needs.nodes, self._fleet.nodes
        if self._fleet.has_nodes:
            usable = nodes.masks(rules)[1]
            room.survey_nodes(
                books.clusters, books.nodes, nodes.starts, nodes.members, usable, columns, demand.request, sheet
            )
        if demand.only_on_nodes:
            sheet[LIMIT] *= nodes.reported[columns[ROW]]
        return sheet

    def measure(self, books: Books, columns: Ints, rules: NodeRules, requests: Ints, rooms: Ints) -> None:
        """The LIMIT of a survey, for many demands with the same node rules. See `measure_rooms`."""
        nodes = self._fleet.nodes
        places = nodes.starts, nodes.members, nodes.masks(rules)[1]
        room.measure_rooms(books.clusters, books.nodes, *places, columns, requests, rooms)
        if needs_nodes(rules):
            rooms[requests[:, 0]] *= nodes.reported[columns[ROW]]

    def scores(self, books: Books, columns: Ints, demand: Demand) -> Ints:
        """This plugin's own scores, unweighted."""
        idle, per_percent = (0, 1) if self.packs else (100, -1)
        unscored = np.zeros_like(columns)
        unscored[ROW] = columns[ROW]
        sheet = room.survey(books.clusters, unscored, demand.request, self.scoring(demand)[0], idle, per_percent)
        scores: Ints = sheet[SCORE]
        return scores

    def choose_nodes(self, books: Books, cells: Cells, demand: Demand, seed: int, pack: bool) -> Cells:
        nodes = self._fleet.nodes
        places = nodes.starts, nodes.members, nodes.masks(demand.needs.nodes)[1], nodes.hashes
        return room.choose_nodes(books.nodes, *places, cells, demand.request, self.scoring(demand)[0], seed, pack)

    def check_conflicts(self, books: Books, cells: Cells, demand: Demand) -> None:
        """Repeat the fit on the final choice."""
        conflict = room.first_conflict(books.clusters, books.nodes, cells, demand.request)
        if conflict >= 0:
            raise OverCommitted(
                f"{self._fleet.clusters.names[cells[CLUSTER, conflict]]} has no room for {demand.shown}"
            )

    def scoring(self, demand: Demand) -> tuple[Ints, tuple[int, ...]]:
        """The demand's scored resources with their weights, and this plugin's part of a job for `place_run`."""
        if self not in demand.scoring:
            names = sorted({CPU, MEMORY, *demand.amounts} - {PODS})
            resources = [self._fleet.demands.resource_ids[name] for name in names]
            amounts = [demand.amounts.get(name, 0) for name in names]
            weights = np.array([resources, [self._resource_weights.get(name, 1) for name in names], amounts], np.int64)
            job = *demand.request_address, *address(weights), self._idle_score, self._score_per_percent, demand.id
            demand.scoring[self] = weights, job
        return demand.scoring[self]
