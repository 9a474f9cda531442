"""A profile: the plugins that serve one `schedulerName`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, field, structs
from numpy.typing import ArrayLike

from subsched.fleet.compiled import Ints
from subsched.fleet.fleet import Fleet
from subsched.model.config import ProfileConfig, Section
from subsched.model.errors import InvalidInput
from subsched.model.quantity import resource_name
from subsched.model.values import read_labels_leniently
from subsched.placement.filters.cache import DYNAMIC, CandidateCache
from subsched.placement.filters.candidates import CandidateSet, Refusal
from subsched.placement.filters.taints import PluginWeight, TaintToleration
from subsched.placement.plugins import (
    ENTRY_POINT_GROUP,
    Candidates,
    FeedRequest,
    FilterPlugin,
    PreferencePlugin,
    Request,
    ScorePlugin,
)
from subsched.placement.problem import Problem
from subsched.placement.strategies.planner import Planner

MAX_PLUGIN_TEXT = 200
PLUGIN_WORK = 1 << 18  # what asking one counts as; it has no limit of its own

Settings = TypeVar("Settings")


class ResourcesFit(Section, frozen=True):
    weight: PluginWeight = 1
    scoring_mode: Literal["LeastAllocated", "MostAllocated"] = "LeastAllocated"
    resource_weights: dict[str, Annotated[int, Meta(ge=1, le=100)]] = field(default_factory=dict)


class PluginFailed(Exception):
    """A plugin raised, or broke the rules of its interface. It fails one attempt."""


class Profile:
    def __init__(self, fleet: Fleet, config: ProfileConfig) -> None:
        self.fleet = fleet
        self._name = config.scheduler_name
        plugins = {name: dict(settings or {}) for name, settings in config.plugins.items()}
        taints = self._checked("TaintToleration", plugins.pop("TaintToleration", {}), TaintToleration)
        fit = self._checked("ResourcesFit", plugins.pop("ResourcesFit", {}), ResourcesFit)
        self.weights: dict[str, int] = {
            name: self._checked(f"{name}.weight", settings.pop("weight", 1), PluginWeight)
            for name, settings in plugins.items()
        }
        self.extensions = {name: self._load(name, settings) for name, settings in plugins.items()}
        self._steering = {
            name: plugin
            for name, plugin in self.extensions.items()
            if isinstance(plugin, PreferencePlugin) and self.weights[name]
        }
        self.candidates = CandidateCache(fleet, taints, fit.weight, fit.scoring_mode == "MostAllocated")
        self.planner = Planner(fleet, {resource_name(name): weight for name, weight in fit.resource_weights.items()})

    def with_plugins(self, problem: Problem) -> Problem:
        """The problem after other packages' filters, scores and preferences. Raises PluginFailed."""
        if not self.extensions:
            return problem
        request, candidates = _as_request(problem), problem.candidates
        for name, plugin in self.extensions.items():
            if isinstance(plugin, FilterPlugin) and candidates.size:
                with _contained(name):
                    verdict = plugin.filter(request, Candidates(self.fleet, problem.table, candidates.rows))
                    accepted, reason = np.asarray(verdict.accepted), f"refused by {name} ({_brief(verdict.reason)})"
                    if accepted.shape != (candidates.size,) or accepted.dtype != np.bool_:
                        raise ValueError(f"a filter must give {candidates.size} booleans")
                candidates = candidates.narrowed(accepted, Refusal(name, f"is {reason}", f"are {reason}"))
        for name, plugin in self.extensions.items():
            if isinstance(plugin, ScorePlugin) and candidates.size:
                with _contained(name):
                    answer = plugin.score(request, Candidates(self.fleet, problem.table, candidates.rows))
                    scores = _percentages(answer, candidates.size, "a scorer")
                candidates = candidates.scored(name, scores, self.weights[name])
        if self._steering and candidates.size and candidates.policy.strategy in DYNAMIC:
            candidates = self._steered(request, problem.table, candidates)
        self.planner.spend(PLUGIN_WORK * len(self.extensions))
        return structs.replace(problem, candidates=candidates)

    def _steered(self, request: Request, table: Ints, candidates: CandidateSet) -> CandidateSet:
        liking, shown = np.zeros(candidates.size, np.int64), []
        for name, plugin in self._steering.items():
            with _contained(name):
                answer = plugin.prefer_clusters(request, Candidates(self.fleet, table, candidates.rows))
                preferences = _percentages(answer, candidates.size, "`prefer_clusters`")
            liking += self.weights[name] * preferences
            shown.append((f"{name} preference", preferences))
        return candidates.steered(liking, tuple(shown))

    def _checked(self, plugin: str, settings: object, kind: type[Settings]) -> Settings:
        try:
            return msgspec.convert(settings, kind)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"profile {self._name!r}, plugins.{plugin}: {error}") from error

    def _load(self, name: str, settings: dict[str, Any]) -> object:
        from importlib.metadata import entry_points  # slow to import, and most profiles need none

        installed = entry_points(group=ENTRY_POINT_GROUP)
        try:
            if name not in installed.names:
                known = ", ".join(["ResourcesFit", "TaintToleration", *sorted(installed.names)])
                raise LookupError(f"no such plugin is installed (there are: {known})")
            plugin = installed[name].load()(**settings)
            if not isinstance(plugin, FilterPlugin | ScorePlugin | PreferencePlugin):
                raise TypeError("it has neither `filter` nor `score` nor `prefer_clusters`")
        except Exception as error:
            raise InvalidInput(f"profile {self._name!r}, plugins.{name}: {error}") from error
        return plugin


def _as_request(problem: Problem) -> Request:
    kind, namespace, name = problem.key.split("/")
    by_feed = {pod_set.feed: pod_set for pod_set in problem.pod_sets}
    counted = (by_feed[feed.key] for feed in problem.spec.feeds if feed.key in by_feed)
    feeds = tuple(FeedRequest(one.feed, one.replicas, dict(one.request.needs.requests)) for one in counted)
    strategy, labels = problem.candidates.policy.strategy.value, read_labels_leniently(problem.spec.labels)
    return Request(kind, namespace, name, problem.priority, strategy, feeds, labels)


def _percentages(answer: ArrayLike, size: int, who: str) -> Ints:
    numbers = np.asarray(answer)
    if numbers.shape != (size,) or not np.isin(numbers, np.arange(101)).all():
        raise ValueError(f"{who} must give {size} integers from 0 to 100")
    return numbers.astype(np.int64)


@contextmanager
def _contained(plugin: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise PluginFailed(f"plugin {plugin} failed: {type(error).__name__}: {_brief(error)}") from error


def _brief(text: object) -> str:
    return str(text)[:MAX_PLUGIN_TEXT].encode(errors="replace").decode()
