"""Running `subsched` from tests, and small objects to give it."""

import io
import json
import os
import subprocess
import sys
import threading
import time
import tomllib
import urllib.request
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, Queue

import pytest

from infra import free_port
from subsched.cli import main
from tests import scenario

EXAMPLES = Path(__file__).parent.parent / "examples"
SUBSCHED = (sys.executable, "-m", "subsched")
PATIENCE_SECONDS = 120  # only a failing test waits this long, or a machine that is compiling the kernels


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


def subsched(*arguments, status=0):
    """Run a command in this process, which is far quicker than starting one."""
    out, err = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    outcome = Outcome(ended.value.code, out.buffer.getvalue().decode(), err.getvalue())
    assert outcome.status == status, outcome
    return outcome


class Process:
    """A program in the background, with its two output streams as one."""

    def __init__(self, *command, env=None):
        self.popen = subprocess.Popen(
            [str(part) for part in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env={**os.environ, **(env or {})},
        )
        self.seen = []
        self._lines = Queue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.popen:
            self.popen.kill()
            self._reader.join(PATIENCE_SECONDS)

    def _read(self):
        for line in self.popen.stdout:
            self._lines.put(line.rstrip("\n"))
        self._lines.put(None)

    def _unseen(self):
        with suppress(Empty):
            while (line := self._lines.get(timeout=PATIENCE_SECONDS)) is not None:
                self.seen.append(line)
                yield line

    def expect(self, *parts):
        """The next line that holds all of these."""
        line = next((line for line in self._unseen() if all(part in line for part in parts)), None)
        assert line is not None, f"no line with {parts} in:\n" + "\n".join(self.seen)
        return line

    def write(self, text):
        self.popen.stdin.write(text)
        self.popen.stdin.flush()

    def finish(self, signal=None):
        """Its exit status, once it has ended; `seen` then holds all of its output."""
        if signal:
            self.popen.send_signal(signal)
        list(self._unseen())
        return self.popen.wait(PATIENCE_SECONDS)


@contextmanager
def serving(*flags, env=None):
    """A `subsched serve` process that is ready; gives its URL."""
    address = f"127.0.0.1:{free_port()}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + PATIENCE_SECONDS
    with Process(*SUBSCHED, "serve", "--http", address, *flags, env=env) as process:
        while True:
            with suppress(OSError), direct.open(f"http://{address}/readyz", timeout=5):
                break
            if process.popen.poll() is not None or time.monotonic() > deadline:
                process.finish(9)
                pytest.fail("the service did not become ready:\n" + "\n".join(process.seen))
            time.sleep(0.1)
        yield f"http://{address}"


def install_plugins(folder, monkeypatch, **others):
    """Declares the entry points of `examples/plugin`, and these others, as installing a package in `folder` would."""
    project = tomllib.loads((EXAMPLES / "plugin/pyproject.toml").read_text())["project"]
    declared = project["entry-points"]["subsched.plugins"] | others
    (metadata := folder / "plugins-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: plugins\nVersion: 1\n")
    lines = ["[subsched.plugins]", *(f"{name} = {target}" for name, target in declared.items())]
    (metadata / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(folder)
    monkeypatch.syspath_prepend(EXAMPLES / "plugin")


def cluster(name, cpu=8, **labels):
    namespace, name = name.split("/")
    return {
        "kind": "ManagedCluster",
        "metadata": {"namespace": namespace, "name": name, "labels": {"team": namespace, **labels}},
        "status": {"allocatable": {"cpu": cpu, "memory": "64Gi"}},
    }


def subscription(name, replicas=2, strategy="Spread", **spec):
    """One cpu a replica, on the clusters of its own namespace, so that tests can share a service."""
    namespace, name = name.split("/")
    feeds = [scenario.feed(replicas, name="app") | {"namespace": None}]
    on = [scenario.where(team=namespace)]
    manifest = scenario.spread(feeds, name, namespace=namespace, on=on, limits={"strategy": strategy})
    return manifest | {"spec": manifest["spec"] | spec}


def node(cluster_name, name, cpu, **fields):
    allocatable = {"milliCPU": cpu * 1000, "memory": 64 << 30}
    return {"kind": "Node", "cluster": cluster_name, "name": name, "allocatableResource": allocatable, **fields}


def write_events(path, *events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def placement(decision):
    """Replicas by cluster, of a decision as JSON for one of these subscriptions."""
    return dict(zip(decision["bindingClusters"], decision["replicas"].get("apps/v1/Deployment/app", []), strict=True))
