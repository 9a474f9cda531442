"""What is wrong with the hub just now. Each cause is logged once, however many calls meet it."""

import structlog

MAX_CAUSES = 100


class Problems:
    def __init__(self) -> None:
        self._by_part: dict[str, str] = {}
        self._logged: set[str] = set()

    def __str__(self) -> str:
        return next(iter(self._by_part.values()), "")

    def report(self, part: str, error: Exception) -> None:
        cause = self._by_part[part] = str(error)
        if cause not in self._logged and len(self._logged) < MAX_CAUSES:
            self._logged.add(cause)
            structlog.get_logger().warning("the bridge is held up, and keeps trying", cause=cause)

    def clear(self, part: str) -> None:
        if self._by_part.pop(part, None) and not self._by_part:
            self._logged.clear()
            structlog.get_logger().info("the bridge is no longer held up")
