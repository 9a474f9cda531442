"""The set-up that benchmarks share. Each part is made when it is first needed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path

from benchmarks.rig.deployment import Deployment, deploy
from benchmarks.workloads.events import Workload
from benchmarks.workloads.mixed import mixed
from infra import KafkaServer

SUBSCRIPTIONS = 100_000


class Lab(ExitStack):
    """On exit it ends every process that it started."""

    def __init__(self, folder: Path, scale: float, rounds: int) -> None:
        super().__init__()
        self.folder = folder
        self.rounds = rounds
        self._scale = scale
        self._fleet_numbers = count()

    def scaled(self, size: int) -> int:
        return max(1, round(size * self._scale))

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
    def deployment(self) -> Iterator[Deployment]:
        """A running service with an empty fleet."""
        fleet = f"bench-{next(self._fleet_numbers)}"
        with deploy(self.folder / fleet, self.kafka.address, fleet) as deployment:
            yield deployment
