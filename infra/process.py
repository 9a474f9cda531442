"""A server as a child process, with a folder of its own for settings, data and log.

The child inherits a lock on its pid file. So a later program can tell whether that pid is still the server's.
"""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Self

HOST = "127.0.0.1"
START_SECONDS = 120
STOP_SECONDS = 30
POLL_SECONDS = 0.02

_ports_given: set[int] = set()


class Unobtainable(RuntimeError):
    """This machine lacks something that a server needs."""


def free_port() -> int:
    """A loopback port that nothing listens on, and that no earlier call returned."""
    while True:
        with socket.create_server((HOST, 0)) as probe:
            port: int = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "subsched"


def find_program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise Unobtainable(f"`{name}` is not on the PATH")
    return path


class Server(ABC):
    """Keeps its ports and data from one start to the next. As a context manager it is started, and then killed."""

    ready_line: str  # what the log says once requests are served; an open port comes earlier

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log = self.folder / "log"
        self._process: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @abstractmethod
    def _command(self) -> list[str]:
        """Prepares the folder, and gives the command that runs the server."""

    def start(self, *, detached: bool = False) -> None:
        """Returns once the server is ready. A detached one outlives this program, until `kill_detached`."""
        start_together([self], detached=detached)

    def launch(self, *, detached: bool = False) -> None:
        """Like `start`, but returns at once: see `await_ready`."""
        command = self._command()
        with self.log.open("ab") as log, (self.folder / "pid").open("a") as pid_file:
            fcntl.flock(pid_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                command,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[pid_file.fileno()],
                start_new_session=detached,
            )
            pid_file.truncate(0)
            pid_file.write(str(self._process.pid))

    def await_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.ready_line not in (output := self._output()):
            if self.exit_status is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{type(self).__name__} did not start. The end of {self.log}:\n{output[-3000:]}")
            time.sleep(POLL_SECONDS)

    def _output(self) -> str:
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    @property
    def exit_status(self) -> int | None:
        return self._process.poll() if self._process else None

    def send_signal(self, number: signal.Signals) -> None:
        if self._process is not None:
            self._process.send_signal(number)

    def kill(self) -> None:
        """A crash: nothing is flushed."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def stop(self) -> None:
        """An orderly shutdown."""
        if self._process is not None:
            self._process.terminate()
            try:
                self._process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self.kill()

    def restart(self) -> None:
        """Crashes the server if it runs, and starts it again."""
        self.kill()
        self.start()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


def start_together(servers: Sequence[Server], *, detached: bool = False) -> None:
    """Returns once all are ready. If one fails, none is left running."""
    try:
        for server in servers:
            server.launch(detached=detached)
        for server in servers:
            server.await_ready()
    except BaseException:
        for server in servers:
            server.kill()
        raise


def is_running(folder: Path) -> bool:
    try:
        with (folder / "pid").open() as pid_file:
            fcntl.flock(pid_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def kill_detached(folder: Path) -> None:
    """Ends the server that runs in this folder, if one does."""
    if is_running(folder):
        os.kill(int((folder / "pid").read_text()), signal.SIGKILL)
        while is_running(folder):
            time.sleep(POLL_SECONDS)
