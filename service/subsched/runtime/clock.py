"""The service's clock."""

import time
from collections.abc import Callable


class WallClock:
    """Many parts of an engine hold it. So a forked what-if can put them all on a virtual time, by setting `read`."""

    __slots__ = ("read",)

    def __init__(self) -> None:
        self.read: Callable[[], float] = time.time

    def __call__(self) -> float:
        return self.read()
