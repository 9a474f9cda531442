"""A hub with schedulers beside it, and what must hold of it. They run with the rights that deploy/hub.yaml gives."""

import json
import os
import subprocess
import sys
import time
from collections import Counter

import httpx

from infra.hub import RESERVED, SYSTEM, Hub, HubInstance, path_of
from subsched.hub.spec_hash import spec_hash
from tests.hub.objects import feed_key

PATIENCE_SECONDS = 60


def eventually(check):
    """Until it neither fails an assertion nor gives False."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            assert check() is not False
            return
        except (AssertionError, httpx.TransportError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.1)


def placed_by(subscription):
    """Replicas by bound cluster; None where the status has no counts."""
    status = subscription.get("status", {})
    clusters = [name.removeprefix("fleet/") for name in status.get("bindingClusters", ())]
    counts = status.get("replicas", {}).get(feed_key(subscription["metadata"]["name"])) or [None] * len(clusters)
    return dict(zip(clusters, counts, strict=True))


class World(Hub):
    def __init__(self, server, folder, stack):
        super().__init__(server)
        self.folder, self._stack, self._count = folder, stack, 0

    def clear(self):
        kinds = {"fleet": ["ManagedCluster"], "shop": ["Subscription", "FeedInventory", "FleetQuota"]}
        for namespace, own in (kinds | {RESERVED: ["Manifest"], SYSTEM: ["Lease"]}).items():
            for kind in *own, "Event":
                self.server.admin.delete(path_of(kind, namespace))

    def kubeconfig(self, user=None, server=None):
        self._count += 1
        return self.server.kubeconfig(self.folder / f"kube-{self._count}", user or {"token": self.token()}, server)

    def serve(self, *flags, through=None, user=None, **config):
        kubeconfig = self.kubeconfig(user, through and through.url)
        (settings := self.folder / f"config-{self._count}").write_text(json.dumps(config))
        flags = [*(flags or ["--embedded"]), "--config", str(settings)]
        return self._stack.enter_context(HubInstance(self.folder / f"instance-{self._count}", kubeconfig, flags))

    def command(self, *arguments, kubeconfig=None):
        environment = os.environ | {"KUBECONFIG": str(kubeconfig or self.kubeconfig())}
        command = [sys.executable, "-m", "subsched", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    def patch(self, one, subresource="", **fields):
        """Of the object that has this one's name."""
        metadata = one["metadata"]
        return self.call("PATCH", path_of(one["kind"], metadata["namespace"], metadata["name"]) + subresource, fields)

    def update(self, one):
        return self.patch(one, **{field: one[field] for field in ("spec", "template") if field in one})

    def delete(self, one):
        self.call("DELETE", path_of(one["kind"], one["metadata"]["namespace"], one["metadata"]["name"]))

    def subscription(self, name="web"):
        return self.call("GET", path_of("Subscription", "shop", name))

    def create_running(self, subscription, **replicas):
        """With the status that Clusternet's scheduler leaves."""
        self.create(subscription)
        self.bind(subscription["metadata"]["name"], **replicas)

    def bind(self, name, **replicas):
        stored = self.subscription(name)
        status = {"bindingClusters": [f"fleet/{one}" for one in replicas], "desiredReleases": len(replicas)}
        if None not in replicas.values():
            status["replicas"] = {"v1/Namespace/shop": [], feed_key(name): list(replicas.values())}
        self.patch(stored, "/status", status=status | {"specHash": spec_hash(stored["spec"])})

    def placed(self, name="web"):
        return placed_by(self.subscription(name))

    def expect(self, **placed_by_name):
        def check():
            assert {name: self.placed(name) for name in placed_by_name} == placed_by_name

        eventually(check)

    def versions(self):
        return {one["metadata"]["name"]: one["metadata"]["resourceVersion"] for one in self.items("Subscription")}

    def version(self):
        return self.call("GET", path_of("Subscription"))["metadata"]["resourceVersion"]

    def events(self, name="web"):
        about = [one for one in self.items("Event") if one["involvedObject"]["name"] == name]
        return sorted((one["reason"], one["message"]) for one in about)

    def end_lease(self, name="clusternet-scheduler"):
        """As if its holder had been dead for long enough."""
        self.call("PATCH", path_of("Lease", SYSTEM, name), {"spec": {"leaseDurationSeconds": 1}})

    def agrees_with(self, instance):
        """Once it is at rest, each status is its decision, and no cluster is over capacity."""

        def check():
            assert "hub: serving, 0 unwritten" in instance.get("/readyz").text
            subscriptions = self.items("Subscription")
            for one in subscriptions:
                answer = instance.get(f"/api/v1/subscriptions/shop/{one['metadata']['name']}")
                assert answer.is_success
                decision, status = answer.json()["decision"], placed_by(one)
                identity = one["metadata"]["uid"], one["metadata"]["generation"]
                assert (decision["uid"], decision["observedGeneration"]) == identity
                decided = placed_by({"metadata": one["metadata"], "status": decision})
                if None in status.values():
                    assert status.keys() == decided.keys()
                else:
                    assert +Counter(status) == +Counter({name: count or 0 for name, count in decided.items()})
                assert not status or one["status"]["specHash"] == spec_hash(one["spec"])
                assert one.get("status", {}).get("desiredReleases", 0) == len(status)
            assert instance.metric("subscriptions") == len(subscriptions)
            self.check_capacity(subscriptions)

        eventually(check)

    def check_capacity(self, subscriptions):
        templates = [one["template"] for one in self.items("Manifest")]
        full = {one["metadata"]["name"]: one["spec"]["replicas"] for one in templates if "spec" in one}
        promised = Counter()
        for one in subscriptions:
            name = one["metadata"]["name"]
            promised.update({at: full.get(name, 0) if count is None else count for at, count in placed_by(one).items()})
        for one in self.items("ManagedCluster"):
            assert promised[one["metadata"]["name"]] <= int(one.get("status", {}).get("allocatable", {}).get("cpu", 0))

    def check_capacity_since(self, subscriptions, version):
        """After every single write since these were listed."""
        by_name = {one["metadata"]["name"]: one for one in subscriptions}
        query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": 1}
        changes = self.server.admin.get(path_of("Subscription"), params=query).text.splitlines()
        assert changes
        for change in map(json.loads, changes):
            by_name[change["object"]["metadata"]["name"]] = change["object"]
            self.check_capacity(by_name.values())
