"""Redis and Redis Sentinel, run by the `redis-server` program."""

from collections.abc import Sequence
from pathlib import Path

from infra.process import HOST, Server, find_program, free_port


class RedisServer(Server):
    """`settings` are lines of redis.conf. Nothing is kept on disk unless they say so (`appendonly yes`)."""

    ready_line = "Ready to accept connections"

    def __init__(self, folder: Path, settings: Sequence[str] = ()) -> None:
        super().__init__(folder)
        self.port = free_port()
        self.url = f"redis://{HOST}:{self.port}"
        # Written once: Sentinel keeps its own state in the file.
        lines = [f"bind {HOST}", f"port {self.port}", 'save ""', "repl-diskless-sync-delay 0", *settings]
        (self.folder / "redis.conf").write_text("\n".join(lines) + "\n")

    def _command(self) -> list[str]:
        return [find_program("redis-server"), str(self.folder / "redis.conf")]


class RedisSentinel(RedisServer):
    """Watches `primary` under the name `service`, and fails over on its own vote."""

    ready_line = "+monitor"

    def __init__(self, folder: Path, primary: RedisServer, service: str, settings: Sequence[str] = ()) -> None:
        watching = [
            f"sentinel monitor {service} {HOST} {primary.port} 1",
            f"sentinel down-after-milliseconds {service} 1000",
            f"sentinel failover-timeout {service} 2000",
        ]
        super().__init__(folder, [*watching, *settings])

    def _command(self) -> list[str]:
        return [*super()._command(), "--sentinel"]
