"""An API server set up as a Clusternet hub, as deploy/hub.yaml leaves it, and a `subsched serve --hub` beside it."""

import os
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import httpx
import yaml

from infra.kubernetes import KubernetesServer
from infra.process import HOST, POLL_SECONDS, Server, find_program, free_port

DEPLOYMENT = Path(__file__).parent.parent / "deploy" / "hub.yaml"
SYSTEM, RESERVED = "clusternet-system", "clusternet-reserved"
API_VERSIONS = {
    "ManagedCluster": "clusters.clusternet.io/v1beta1",
    "Subscription": "apps.clusternet.io/v1alpha1",
    "FeedInventory": "apps.clusternet.io/v1alpha1",
    "Manifest": "apps.clusternet.io/v1alpha1",
    "FleetQuota": "subsched.io/v1alpha1",
    "Lease": "coordination.k8s.io/v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    "ClusterRole": "rbac.authorization.k8s.io/v1",
}
MERGE_PATCH = {"Content-Type": "application/merge-patch+json"}

Object = dict[str, Any]


def plural(kind: str) -> str:
    return kind.lower().removesuffix("y") + ("ies" if kind.endswith("y") else "s")


def path_of(kind: str, namespace: str = "", name: str = "", api_version: str = "") -> str:
    version = api_version or API_VERSIONS.get(kind, "v1")
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    return "/".join(filter(None, (root, namespace and f"namespaces/{namespace}", plural(kind), name)))


def small_crd(kind: str) -> Object:
    """It checks no field."""
    group, version = API_VERSIONS[kind].split("/")
    served: Object = {"name": version, "served": True, "storage": True}
    served["schema"] = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served["subresources"] = {"status": {}} if kind in ("Subscription", "ManagedCluster") else {}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural(kind)},
        "versions": [served],
    }
    return {"kind": "CustomResourceDefinition", "metadata": {"name": f"{plural(kind)}.{group}"}, "spec": spec}


def documents(paths: Iterable[Path]) -> list[Object]:
    return [document for path in paths for document in yaml.safe_load_all(path.read_text()) if document]


class Hub:
    def __init__(self, server: KubernetesServer) -> None:
        self.server = server

    def install(self, crds: Path | None = None) -> None:
        """With the CRDs in a folder, or else with small ones."""
        for name in SYSTEM, RESERVED:
            self.create({"kind": "Namespace", "metadata": {"name": name}})
        kinds = "ManagedCluster", "Subscription", "FeedInventory", "Manifest"
        self.create(*(documents(sorted(crds.glob("*.yaml"))) if crds else map(small_crd, kinds)))
        self.create(*documents([DEPLOYMENT]))
        for kind in *kinds, "FleetQuota":
            self.await_served(kind)

    def await_served(self, kind: str) -> None:
        discovery = f"/apis/{API_VERSIONS[kind]}"
        for _ in range(3000):
            if (
                self.server.admin.get(path_of(kind)).is_success
                and plural(kind) in self.server.admin.get(discovery).text
            ):
                return
            time.sleep(POLL_SECONDS)
        raise RuntimeError(f"{kind} is not served")

    def call(self, method: str, path: str, body: object = None) -> Object:
        headers = MERGE_PATCH if method == "PATCH" else {}
        response = self.server.admin.request(method, path, json=body, headers=headers)
        if not response.is_success:
            raise RuntimeError(f"{method} {path}: {response.text}")
        answer: Object = response.json()
        return answer

    def create(self, *objects: Object) -> None:
        """With its status, if it has one."""
        for one in objects:
            kind, metadata = one["kind"], one["metadata"]
            one = {"apiVersion": API_VERSIONS.get(kind, "v1")} | one
            path = path_of(kind, metadata.get("namespace", ""), api_version=one["apiVersion"])
            self.call("POST", f"{path}?fieldValidation=Strict", one)
            if one.get("status") and kind != "CustomResourceDefinition":
                self.call("PATCH", f"{path}/{metadata['name']}/status", {"status": one["status"]})

    def items(self, kind: str) -> list[Object]:
        items: list[Object] = self.call("GET", path_of(kind))["items"]
        return items

    def token(self, account: str = "subsched") -> str:
        """Of a service account; by default, the one that the scheduler is deployed with."""
        token: str = self.call("POST", path_of("ServiceAccount", SYSTEM, f"{account}/token"), {})["status"]["token"]
        return token


class HubInstance(Server):
    """`start` returns once it stands by. It is embedded, unless `flags` name a Kafka."""

    ready_line = '"role": "standby"'

    def __init__(self, folder: Path, kubeconfig: Path, flags: Sequence[str] = ("--embedded",)) -> None:
        super().__init__(folder)
        self.url = f"http://{HOST}:{free_port()}"
        self._kubeconfig, self._flags = kubeconfig, flags

    def get(self, path: str) -> httpx.Response:
        return httpx.get(self.url + path, timeout=30, trust_env=False, verify=False)

    def metric(self, name: str) -> float:
        """Summed over its labels."""
        lines = self.get("/metrics").text.splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"subsched_{name}{{"))

    def _command(self) -> list[str]:
        unset = [part for name in os.environ if name.startswith("SUBSCHED_") for part in ("-u", name)]
        environment = [find_program("env"), *unset, f"KUBECONFIG={self._kubeconfig}"]
        flags = ["--hub", "--http", self.url.removeprefix("http://"), *self._flags]
        return [*environment, sys.executable, "-m", "subsched", "serve", *flags]
