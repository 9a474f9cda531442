"""The set-up that benchmarks share. Each part is made when it is first needed."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path

from benchmarks.rig.build import Build
from benchmarks.rig.deployment import Deployment, deploy
from benchmarks.workloads.events import Workload
from benchmarks.workloads.gpu import gpu_fleet
from benchmarks.workloads.mixed import CLUSTERS, LOAD, ZONES, mixed
from benchmarks.workloads.running import running
from infra import KafkaServer

SUBSCRIPTIONS = 100_000


class Lab(ExitStack):
    """On exit it ends every process that it started."""

    def __init__(self, folder: Path, scale: float, rounds: int, against: Build | None = None) -> None:
        super().__init__()
        self.folder = folder
        self.rounds = rounds
        self._against = against
        self._scale = scale
        self._fleet_numbers = count()

    def scaled(self, size: int) -> int:
        return max(1, round(size * self._scale))

    def scaled_clusters(self, clusters: int) -> int:
        """However small the scale, each zone keeps some."""
        return max(self.scaled(clusters), 2 * len(ZONES))

    @cached_property
    def sample(self) -> Path:
        """A few events of every sort, so that a run on them compiles whatever a larger one needs."""
        nodes, in_use = gpu_fleet(4, 40), running(40, 160, 2 * len(ZONES))
        records = sorted(nodes.records + in_use.records, key=lambda record: json.loads(record.value)["time"])
        return Workload(records, []).write(self.folder / "sample.jsonl")

    @cached_property
    def ours(self) -> Build:
        return self._compiled(Build())

    @cached_property
    def other(self) -> Build | None:
        return self._against and self._compiled(self._against)

    @property
    def builds(self) -> list[Build]:
        return [self.ours, self.other] if self.other else [self.ours]

    def running(
        self, subscriptions: int = 20_000, changes_each: int = 4, clusters: int = CLUSTERS, load: float = LOAD
    ) -> Workload:
        """The fleet in use, scaled."""
        count = self.scaled(subscriptions)
        return running(count, changes_each * count, self.scaled_clusters(clusters), load)

    @cached_property
    def workload(self) -> Workload:
        return mixed(self.scaled(SUBSCRIPTIONS))

    @cached_property
    def kafka(self) -> KafkaServer:
        return self.enter_context(KafkaServer(self.folder / "kafka", jvm_options=["-Xmx1g"]))

    @cached_property
    def placed(self) -> Deployment:
        """A running service that has placed `workload`. A benchmark may add a little, and leaves it one leader."""
        deployment = self.enter_context(self.deployment())
        deployment.fill(self.workload)
        return deployment

    @contextmanager
    def deployment(self, build: Build | None = None) -> Iterator[Deployment]:
        """A running service with an empty fleet."""
        fleet = f"bench-{next(self._fleet_numbers)}"
        with deploy(self.folder / fleet, self.kafka.address, fleet, build or self.ours) as deployment:
            yield deployment

    def _compiled(self, build: Build) -> Build:
        build.seconds("simulate", self.sample, self.folder / "sample-decisions.jsonl")
        return build
