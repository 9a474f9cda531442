"""After each fault the hub's statuses equal the decisions, and no cluster is over capacity."""

import json
import signal
import time
from itertools import pairwise

from infra.hub import API_VERSIONS, RESERVED, SYSTEM, path_of
from tests.hub.objects import cluster, feed_key, feeds, inventory, manifest, on, spread
from tests.hub.world import eventually

LEASE = path_of("Lease", SYSTEM, "clusternet-scheduler")


def full_fleet(hub):
    """`next` waits for the room of `web`."""
    hub.create(cluster("a", 4), inventory(4), inventory(4, "next"), spread("next"))
    hub.create_running(spread(), a=4)


def test_the_api_server_restarts_and_a_watch_has_expired(hub, proxy):
    full_fleet(hub)
    instance = hub.serve(through=proxy)
    hub.agrees_with(instance)
    proxy.holds_watches = True
    hub.delete(spread())
    hub.server.restart()
    proxy.holds_watches = False
    hub.expect(next={"a": 4})
    hub.agrees_with(instance)
    assert proxy.expired_watches or "lost the Lease" in instance.log.read_text()
    assert instance.metric("hub_listings_total") > 5


def test_the_api_server_is_away_for_longer_than_the_lease(hub):
    full_fleet(hub)
    instance = hub.serve()
    hub.agrees_with(instance)
    versions = hub.versions()
    hub.server.kill()
    try:
        eventually(lambda: "lost the Lease" in instance.log.read_text())
        answer = instance.get("/readyz")
        assert (answer.status_code, f"cannot reach the hub at {hub.server.url}" in answer.text) == (503, True)
        assert instance.metric("hub_failing") == 1
    finally:
        hub.server.start()
    hub.agrees_with(instance)
    assert hub.versions() == versions
    assert instance.log.read_text().count("the connection was refused") == 1
    hub.delete(spread())
    hub.expect(next={"a": 4})


def test_a_429_is_waited_out_and_the_newest_decision_wins(hub, proxy):
    hub.create(cluster("a"))
    instance = hub.serve(through=proxy)
    hub.agrees_with(instance)
    proxy.refuse_patch = lambda _: (429, 2) if len(proxy.patches) <= 2 else None
    hub.create(inventory(1), spread())
    eventually(lambda: instance.metric("hub_failed_patches_total") > 0)
    hub.update(inventory(5))
    eventually(lambda: instance.metric("hub_lag_seconds") > 1)
    hub.expect(web={"a": 5})
    hub.agrees_with(instance)
    assert [later - time >= 2 for (time, _), (later, _) in pairwise(proxy.patches)] == [True, True]


def test_a_status_that_is_cleared_or_edited_is_put_back(hub):
    hub.create(cluster("a"), cluster("b"), cluster("c"), inventory(3))
    hub.create_running(spread(), a=3, b=0)
    instance = hub.serve()
    hub.agrees_with(instance)
    right = hub.subscription()["status"]
    edited = {"bindingClusters": ["fleet/c", "fleet/c"], "replicas": {feed_key("web"): [-1], "junk": [1]}}
    for status in dict.fromkeys(right), edited, {"specHash": 1}:
        hub.patch(spread(), "/status", status=status)
        eventually(lambda: hub.subscription()["status"] == right)


def test_a_patch_cannot_land_on_a_newer_spec_or_a_recreated_object(hub, proxy):
    hub.create(cluster("a"), cluster("b"), inventory(2), inventory(2, "again"))
    instance = hub.serve(through=proxy)
    hub.agrees_with(instance)
    proxy.refuse_patch = lambda _: 500
    hub.create(spread(subscribers=on("a")), spread("again", subscribers=on("a")))
    eventually(lambda: {name for _, name in proxy.patches} == {"web", "again"})
    proxy.holds_watches = True
    hub.update(spread(subscribers=on("b")))
    hub.delete(spread("again"))
    hub.create(spread("again", subscribers=on("b")))
    proxy.refuse_patch = lambda _: None
    eventually(lambda: instance.metric("hub_conflicts_total") >= 4)
    assert hub.placed() == hub.placed("again") == {}
    proxy.holds_watches = False
    hub.expect(web={"b": 2}, again={"b": 2})
    hub.agrees_with(instance)


def test_room_is_freed_before_it_is_used_and_a_kill_between_the_two_is_safe(hub, proxy):
    full_fleet(hub)
    hub.create(cluster("b"), inventory(2, "aside"))
    hub.update(spread(subscribers=on("a")))
    hub.update(spread("next", subscribers=on("a")))
    instance = hub.serve(through=proxy)
    hub.agrees_with(instance)
    before = hub.items("Subscription"), hub.version()
    proxy.patches.clear()
    proxy.refuse_patch = lambda name: 500 if name == "web" else None
    hub.update(spread(subscribers=on("b")))
    hub.create(spread("aside", subscribers=on("b")))
    hub.expect(aside={"b": 2})  # it needs none of that room
    eventually(lambda: instance.metric("hub_unwritten_statuses") == 2)
    time.sleep(1.5)
    assert "next" not in {name for _, name in proxy.patches}
    assert instance.get("/readyz").is_success  # one object's failure is not the bridge's

    proxy.refuse_patch = lambda name: 500 if name == "next" else None
    hub.expect(web={"b": 4}, next={})
    instance.kill()
    hub.end_lease()
    proxy.refuse_patch = lambda _: None
    instance.start()
    hub.expect(web={"b": 4}, next={"a": 4})
    hub.agrees_with(instance)
    hub.check_capacity_since(*before)


def test_the_room_of_a_removed_feed_is_not_used_while_the_hub_still_holds_it(hub):
    both = [*inventory(2)["spec"]["feeds"], inventory(6, "worker")["spec"]["feeds"][1]]
    hub.create(
        cluster("a"), inventory(2) | {"spec": {"feeds": both}}, spread(feeds=[*feeds("web"), feeds("worker")[1]])
    )
    instance = hub.serve()
    hub.expect(web={"a": 2})
    hub.create(spread("next"), inventory(6, "next"))
    hub.update(spread())
    eventually(lambda: instance.metric("hub_held_statuses") == 1 and instance.metric("hub_lag_seconds") > 2)
    assert hub.placed("next") == {}
    hub.update(inventory(2))
    hub.expect(web={"a": 2}, next={"a": 6})


def test_odd_objects_cost_only_themselves(hub):
    odd = cluster("odd")
    odd["spec"]["taints"] = [{"key": "k", "effect": "noschedule"}]
    hub.create(
        cluster("a"), odd, inventory(2, "stays"), inventory(8, "low"), inventory(0, "junk"), inventory(1, "high")
    )
    hub.create_running(spread("stays"), odd=2)
    hub.create_running(spread("low"), a=8)
    hub.create_running(spread("junk", subscribers=on("a")), **{"x" * 300: 0})
    deep = json.dumps(manifest(1, "deep") | {"apiVersion": API_VERSIONS["Manifest"]})
    deep = deep.replace('"replicas"', f'"unread": {"[" * 1500}{"]" * 1500}, "replicas"')
    headers = {"Content-Type": "application/json"}
    assert hub.server.admin.post(path_of("Manifest", RESERVED), content=deep, headers=headers).is_success
    instance = hub.serve(failoverSeconds=0, preemptionGraceSeconds=0)
    hub.expect(junk={"a": 0})

    hub.patch(spread("low"), metadata={"annotations": {"subsched/policy": "{"}})
    eventually(lambda: instance.metric("hub_refused_objects") == 2)
    hub.create(spread("high", priority=9))
    eventually(lambda: "InsufficientCapacity" in str(hub.events("high")))
    hub.expect(stays={"odd": 2}, low={"a": 8}, high={})
    hub.patch(spread("low"), metadata={"annotations": None})
    hub.expect(stays={"odd": 2}, low={"a": 7}, high={"a": 1})


def test_two_that_swap_full_clusters_give_up_their_room_first(hub, proxy):
    hub.create(cluster("a", 4), cluster("b", 4), inventory(4, "x"), inventory(4, "y"))
    hub.create_running(spread("x", subscribers=on("a")), a=4)
    hub.create_running(spread("y", subscribers=on("b")), b=4)
    instance = hub.serve(through=proxy)
    hub.agrees_with(instance)
    before = hub.items("Subscription"), hub.version()
    proxy.refuse_patch = lambda _: 500
    hub.update(spread("x", subscribers=on("b")))
    hub.update(spread("y", subscribers=on("a")))
    eventually(
        lambda: instance.get("/api/v1/subscriptions/shop/x").json()["decision"]["bindingClusters"] == ["fleet/b"]
    )
    proxy.refuse_patch = lambda _: None
    hub.expect(x={"b": 4}, y={"a": 4})
    hub.check_capacity_since(*before)


def test_one_of_two_instances_writes_and_one_that_wakes_adopts_what_the_other_did(hub):
    full_fleet(hub)
    first = hub.serve()
    hub.agrees_with(first)
    second = hub.serve()
    eventually(lambda: f"hub: standby, the Lease is held by {first.url}" in second.get("/readyz").text)
    assert (second.get("/readyz").status_code, second.get("/api/v1/subscriptions").status_code) == (200, 503)

    first.send_signal(signal.SIGSTOP)
    hub.create(cluster("b", 3))
    hub.update(inventory(1))
    hub.expect(web={"a": 1}, next={"a": 2, "b": 2})
    hub.delete(cluster("b"))
    hub.create(cluster("c", 1))
    hub.expect(next={"a": 3, "c": 1})
    hub.agrees_with(second)
    versions = hub.versions()
    first.send_signal(signal.SIGCONT)
    eventually(lambda: f"hub: standby, the Lease is held by {second.url}" in first.get("/readyz").text)

    second.stop()
    assert second.exit_status == 0
    assert not hub.call("GET", LEASE)["spec"]["holderIdentity"].startswith(second.url)
    hub.agrees_with(first)
    assert (hub.versions(), first.metric("hub_patches_total")) == (versions, 0)


def test_it_writes_nothing_while_another_scheduler_renews_the_lease(hub):
    hub.create(cluster("a"), spread(), inventory(1))
    spec = {"holderIdentity": "theirs_1", "leaseDurationSeconds": 4, "renewTime": "2001-01-01T00:00:00.000000Z"}
    hub.create({"kind": "Lease", "metadata": {"namespace": SYSTEM, "name": "clusternet-scheduler"}, "spec": spec})
    hub.call("PATCH", LEASE, {"spec": {"leaseDurationSeconds": 3600}})
    instance = hub.serve()
    for second in range(6):  # by its clock, which is far behind
        hub.call("PATCH", LEASE, {"spec": spec | {"renewTime": f"2001-01-01T00:00:0{second}.000000Z"}})
        time.sleep(1)
    assert (hub.placed(), "the Lease is held by theirs" in instance.get("/readyz").text) == ({}, True)
    hub.expect(web={"a": 1})
