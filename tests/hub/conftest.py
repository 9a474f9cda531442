"""One real API server for each module. HUB_CRDS names a folder of CRDs to use in place of the small ones."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from infra.kubernetes import KubernetesServer
from tests.hub.objects import NAMESPACES
from tests.hub.proxy import Proxy
from tests.hub.world import World

CRDS = os.environ.get("HUB_CRDS")


@pytest.fixture(scope="module")
def api_server(running, tmp_path_factory):
    with running(KubernetesServer(tmp_path_factory.mktemp("kubernetes"), ["--min-request-timeout=3"])) as server:
        world = World(server, None, None)
        world.install(CRDS and Path(CRDS))
        world.create(*({"kind": "Namespace", "metadata": {"name": name}} for name in NAMESPACES))
        yield server


@pytest.fixture
def hub(api_server, tmp_path):
    with ExitStack() as stack:
        world = World(api_server, tmp_path, stack)
        stack.callback(world.clear)
        yield world


@pytest.fixture
def proxy(api_server):
    with Proxy(api_server) as proxy:
        yield proxy
