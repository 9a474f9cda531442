"""A profile: the plugins that serve one `schedulerName`, and the slates worked out with them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec
import numpy as np

from subsched.fleet.books import Books
from subsched.fleet.fleet import Fleet
from subsched.model.config import ProfileConfig
from subsched.model.errors import InvalidInput
from subsched.placement.claim import Claim
from subsched.placement.plugins import ENTRY_POINT_GROUP, Candidates, FeedRequest, FilterPlugin, Request, ScorePlugin
from subsched.placement.resources_fit import ResourcesFit, ResourcesFitSettings
from subsched.placement.sheet import ROW
from subsched.placement.slate import Refusal, Slate
from subsched.placement.slates import Slates
from subsched.placement.taint_toleration import PluginWeight, TaintToleration

MAX_PLUGIN_TEXT = 200

Settings = TypeVar("Settings")


class PluginFailed(Exception):
    """A plugin raised, or broke the rules of its interface. It fails one attempt."""


class Profile:
    def __init__(self, fleet: Fleet, config: ProfileConfig) -> None:
        self._fleet = fleet
        self._name = config.scheduler_name
        plugins = {name: dict(settings or {}) for name, settings in config.plugins.items()}
        taints = self._checked("TaintToleration", plugins.pop("TaintToleration", {}), TaintToleration)
        self.fit = ResourcesFit(
            fleet, self._checked("ResourcesFit", plugins.pop("ResourcesFit", {}), ResourcesFitSettings)
        )
        self.weights: dict[str, int] = {
            name: self._checked(f"{name}.weight", settings.pop("weight", 1), PluginWeight)
            for name, settings in plugins.items()
        }
        self.extensions = {name: self._load(name, settings) for name, settings in plugins.items()}
        self.slates = Slates(fleet, taints)

    def extend(self, slate: Slate, claim: Claim, books: Books) -> Slate:
        """Apply other packages' filters and scores."""
        kind, _, name = claim.key.split("/")
        feeds = tuple(FeedRequest(want.feed, want.replicas, dict(want.demand.needs.requests)) for want in claim.wants)
        request = Request(kind, claim.namespace, name, claim.priority, claim.terms.strategy.value, feeds)
        for name, plugin in self.extensions.items():
            if isinstance(plugin, FilterPlugin) and slate.size:
                with _contained(name):
                    verdict = plugin.filter(request, Candidates(self._fleet, books, slate.columns[ROW]))
                    accepted, reason = np.asarray(verdict.accepted), f"refused by {name} ({_brief(verdict.reason)})"
                    if accepted.shape != (slate.size,) or accepted.dtype != np.bool_:
                        raise ValueError(f"a filter must give {slate.size} booleans")
                slate = slate.narrowed(accepted, Refusal(name, f"is {reason}", f"are {reason}"))
        for name, plugin in self.extensions.items():
            if isinstance(plugin, ScorePlugin) and slate.size:
                with _contained(name):
                    score = np.asarray(plugin.score(request, Candidates(self._fleet, books, slate.columns[ROW])))
                    if score.shape != (slate.size,) or not np.isin(score, np.arange(101)).all():
                        raise ValueError(f"a scorer must give {slate.size} integers from 0 to 100")
                slate = slate.scored(name, score.astype(np.int64), self.weights[name])
        return slate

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
            if not isinstance(plugin, FilterPlugin | ScorePlugin):
                raise TypeError("it has neither `filter` nor `score`")
        except Exception as error:
            raise InvalidInput(f"profile {self._name!r}, plugins.{name}: {error}") from error
        return plugin


@contextmanager
def _contained(plugin: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise PluginFailed(f"plugin {plugin} failed: {type(error).__name__}: {_brief(error)}") from error


def _brief(text: object) -> str:
    return str(text)[:MAX_PLUGIN_TEXT].encode(errors="replace").decode()
