"""The agent's own view of its nodes."""

from pathlib import Path

from subsched.model.errors import InvalidInput
from subsched.model.files import read_paths
from subsched.model.objects import Node


class NodeFile:
    """One cluster's Nodes in a file. Whatever else it holds is passed over, so a whole fleet's file will do."""

    def __init__(self, path: Path, cluster: str) -> None:
        self.path = path
        self.cluster = cluster
        self._stamp = self._current_stamp()
        self.nodes = self._read()

    def refresh(self) -> bool:
        """Read it again if it changed. Raises InvalidInput, once, for a broken version, and keeps the last good one."""
        stamp = self._current_stamp()  # taken before reading, so that a write meanwhile is seen the next time
        if stamp == self._stamp:
            return False
        self._stamp = stamp
        self.nodes = self._read()
        return True

    def _current_stamp(self) -> tuple[int, int, int] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None  # reading it names the cause
        return status.st_ino, status.st_size, status.st_ctime_ns

    def _read(self) -> list[Node]:
        if self.path.is_dir():
            raise InvalidInput(f"{self.path}: is a folder, and must be a file")
        objects = {event.key: event.object for event in read_paths([self.path])}
        nodes = [node for node in objects.values() if isinstance(node, Node) and node.cluster == self.cluster]
        if not nodes:  # also how a file looks while it is being rewritten
            raise InvalidInput(f"{self.path}: has no Node of the cluster {self.cluster}")
        return nodes
