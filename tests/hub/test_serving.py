"""What the bridge writes to a real API server."""

import json
import time

from infra.hub import DEPLOYMENT, RESERVED, SYSTEM, documents, path_of
from tests.hub.objects import cluster, feed_key, feeds, inventory, manifest, on, quota, replicated, spread, static
from tests.hub.world import eventually


def test_each_strategy_is_written_as_the_deployer_reads_it(hub):
    hub.create(cluster("a"), cluster("b", 4), cluster("new", None))
    instance = hub.serve()
    hub.create(static(), inventory(1), replicated("agent", subscribers=on("a", "b")), manifest(2, "agent"))
    hub.create(spread("large"), inventory(20, "large"))
    hub.expect(agent={"a": None, "b": None}, large={})
    hub.agrees_with(instance)
    status = hub.subscription()["status"]
    assert status["bindingClusters"] == ["fleet/a", "fleet/b", "fleet/new"]
    assert (status["replicas"]["v1/Namespace/shop"], sum(status["replicas"][feed_key("web")])) == ([], 1)
    assert "status" not in hub.subscription("large")
    eventually(lambda: [reason for reason, _ in hub.events("large")] == ["FailedScheduling"])
    eventually(lambda: [reason for reason, _ in hub.events()] == ["Scheduled"])

    hub.create(cluster("c", 0))  # no decision changes, and Static binds it
    eventually(lambda: "c" in hub.placed())
    hub.update(static(feeds=feeds("web")[1:], subscribers=on("a", "c")))
    hub.patch(inventory(1), spec={"feeds": inventory(1)["spec"]["feeds"][1:]})
    hub.expect(web={"a": 1, "c": 0})
    assert list(hub.subscription()["status"]["replicas"]) == [feed_key("web")]

    hub.agrees_with(instance)
    versions, patches = hub.versions(), instance.metric("hub_patches_total")
    hub.patch(cluster("a"), "/status", status={"resourceUsage": {"cpuUsage": "1", "memoryUsage": "1"}})
    time.sleep(7)  # every watch ends meanwhile
    assert (hub.versions(), instance.metric("hub_patches_total")) == (versions, patches)
    assert instance.metric("hub_listings_total") == 5
    hub.update(inventory(3) | {"spec": {"feeds": inventory(3)["spec"]["feeds"][1:]}})
    hub.expect(web={"a": 3, "c": 0})


def test_nothing_is_bound_before_its_inventory_matches_its_spec(hub):
    hub.create(cluster("a"), spread(), manifest(3))
    instance = hub.serve()
    eventually(lambda: hub.events() == [("FailedScheduling", "it has no FeedInventory yet")])
    assert (hub.placed(), instance.metric("hub_held_statuses")) == ({}, 1)
    hub.create(inventory(3))
    hub.expect(web={"a": 3})

    before = hub.subscription()["status"]
    hub.update(spread(feeds=[*feeds("web"), feeds("worker")[1]]))
    eventually(lambda: instance.metric("hub_held_statuses") == 1)
    assert hub.subscription()["status"] == before
    hub.patch(
        inventory(3), spec={"feeds": [*inventory(3)["spec"]["feeds"], inventory(2, "worker")["spec"]["feeds"][1]]}
    )
    eventually(lambda: hub.subscription()["status"]["replicas"].get(feed_key("worker")) == [2])


def test_switching_over_writes_nothing_and_waiting_work_takes_no_room_that_is_in_use(hub):
    hub.create(cluster("a", 40), cluster("b", 40), cluster("c", 2), manifest(2, "agent"))
    hub.create(spread("early"), inventory(30, "early"))
    hub.create_running(replicated("agent"), a=None, b=None, c=None)
    for number in range(6):
        hub.create(inventory(10, f"s{number}"))
        one = (static, spread)[number % 2](f"s{number}")
        if number % 2:  # no cluster is new to it, though the scheduler has only just heard of them
            one["metadata"]["annotations"] = {"subsched/policy": '{"moves": "Auto"}'}
        hub.create_running(one, a=number + 2, b=8 - number, c=0)
    versions = hub.versions()
    planned = hub.command("plan", "--hub", "--strict")
    assert (planned.returncode, planned.stdout) == (0, "")
    assert "Switching over changes nothing; unchanged: 8 subscriptions (1 not whole)" in planned.stderr
    instance = hub.serve(stableSeconds=0.5)
    hub.agrees_with(instance)
    time.sleep(2)
    assert hub.versions() == versions


def test_a_plan_names_each_exception_and_serving_then_does_just_that(hub):
    hub.create(cluster("a"), cluster("b"), cluster("odd"))
    hub.create(*(inventory(count, name) for name, count in {"low": 8, "high": 3, "short": 2, "lost": 1}.items()))
    hub.create(spread("high", priority=5, subscribers=on("a")), manifest(1, "bad", cpu="lots"))
    hub.create_running(spread("low", subscribers=on("a")), a=8)
    hub.create_running(spread("short", subscribers=on("b")), b=1)
    hub.create_running(spread("lost", subscribers=on("b", "gone")), gone=1)
    hub.create_running(spread("blind"), b=1)
    hub.create_running(replicated("agent", subscribers=on("b", "odd"), feeds=feeds("agent")[:1]), b=None)
    wrong = spread("wrong")
    wrong["metadata"]["annotations"] = {"subsched/policy": '{"moves": "Often"}'}
    hub.create(inventory(4, "wrong"), spread("crowded", subscribers=on("b")), inventory(1, "crowded"))
    hub.create_running(wrong, b=4)
    versions = hub.versions()
    changes = {
        one["key"].rpartition("/")[2]: one for one in json.loads(hub.command("plan", "--hub", "-o", "json").stdout)
    }
    assert hub.versions() == versions
    assert {name: one["change"] for name, one in changes.items()} == {
        "high": "Placed", "low": "Preempted", "short": "Scaled", "lost": "Moved", "blind": "Held", "agent": "Bound",
        "wrong": "Refused", "deployments.shop.bad": "Refused",
    }  # fmt: skip
    assert "shop/high" in changes["low"]["cause"]
    assert changes["lost"]["cause"] == "fleet/gone is gone"
    assert "fleet/a:8->5" in hub.command("plan", "--hub").stdout

    instance = hub.serve(preemptionGraceSeconds=0.5)
    planned = {name: one["after"] for name, one in changes.items() if one["after"]}
    hub.expect(**{name: {at[6:]: count for at, count in after.items()} for name, after in planned.items()})
    assert (hub.placed("wrong"), hub.placed("crowded")) == ({"b": 4}, {})
    eventually(lambda: "Preempted" in dict(hub.events("low")))
    eventually(
        lambda: (
            "'Often' is not one of" in dict(hub.events("wrong"))["FailedScheduling"] if hub.events("wrong") else False
        )
    )
    eventually(lambda: "Invalid" in dict(hub.events("deployments.shop.bad")))
    assert instance.metric("hub_refused_objects") == 2


def test_a_drain_lives_on_the_hub_and_waits_for_the_readiness_that_it_reports(hub):
    def report(**ready):
        details = [{"clusterName": name, "replicaStatus": {"readyReplicas": count}} for name, count in ready.items()]
        hub.patch(
            spread(), "/status", status={"aggregatedStatuses": [feeds("web")[1] | {"feedStatusDetails": details}]}
        )

    hub.create(cluster("a"), cluster("b"), inventory(1))
    hub.create_running(spread(), a=1)
    report(a=1)
    instance = hub.serve(settleSeconds=0)
    hub.agrees_with(instance)
    drained = hub.command("drain", "a", "--reason", "upgrade", "--server", instance.url)
    assert drained.returncode == 0, drained.stderr
    hub.expect(web={"a": 1, "b": 1})
    time.sleep(1)
    assert hub.placed() == {"a": 1, "b": 1}
    report(a=1, b=1)
    hub.expect(web={"b": 1})
    eventually(lambda: ("Moved", "Drain fleet/a: fleet/b=1") in hub.events())
    assert len(hub.subscription()["status"]["aggregatedStatuses"]) == 1

    instance.stop()
    instance.start()
    hub.create(spread("new", subscribers=on("a")), inventory(1, "new"))
    hub.agrees_with(instance)
    assert hub.placed("new") == {}
    assert hub.items("ManagedCluster")[0]["metadata"]["annotations"] == {"subsched/drain": "upgrade"}
    assert hub.command("uncordon", "a", "--server", instance.url).returncode == 0
    hub.expect(new={"a": 1})

    (file := hub.folder / "quota.json").write_text(json.dumps(quota(cpu=1)))
    refused = hub.command("apply", "-f", str(file), "--server", instance.url)
    assert (refused.returncode, "change it there, with kubectl" in refused.stderr) == (2, True)


def test_a_quota_is_watched_once_its_crd_is_installed(hub):
    crd = documents([DEPLOYMENT])[0]
    hub.call("DELETE", path_of(crd["kind"], name=crd["metadata"]["name"]))
    eventually(lambda: hub.server.admin.get("/apis/subsched.io/v1alpha1").status_code == 404)
    hub.create(cluster("a"), spread(), inventory(2))
    instance = hub.serve()
    hub.expect(web={"a": 2})
    hub.create(crd)
    hub.await_served("FleetQuota")
    hub.create(quota(cpu=3))
    eventually(lambda: instance.metric("hub_listings_total") == 5)
    hub.create(spread("more"), inventory(2, "more"))
    eventually(lambda: "QuotaExceeded" in str(hub.events("more")))
    hub.delete(quota())
    hub.expect(more={"a": 2})

    terms = {"hard": {"cpu": 9}, "guaranteed": {"cpu": "3"}, "preemptWithin": True, "maxPriority": 5}
    hub.create(quota() | {"spec": terms})
    assert [one["spec"] for one in hub.items("FleetQuota")] == [terms]  # the server prunes what the CRD lacks


def test_under_another_name_it_leaves_default_alone_and_subscriptions_move_one_at_a_time(hub):
    hub.create(cluster("a"), cluster("b"), inventory(10, "theirs"), inventory(7))
    hub.create_running(spread("theirs"), a=8, b=2)
    hub.create(spread(schedulerName="subsched"), spread("untouched"), inventory(1, "untouched"))
    instance = hub.serve(profiles=[{"schedulerName": "subsched"}])
    eventually(lambda: "InsufficientCapacity" in str(hub.events()))
    assert [one["metadata"]["name"] for one in hub.items("Lease") if one["metadata"]["namespace"] == SYSTEM] == [
        "subsched"
    ]
    hub.update(inventory(9, "theirs"))
    hub.bind("theirs", a=8, b=1)
    hub.expect(web={"b": 7}, untouched={})

    for placed in {"a": 8, "b": 1}, {"a": 7, "b": 1}:  # over to us, back, placed otherwise, and over again
        hub.update(spread("theirs", schedulerName="default"))
        eventually(lambda: instance.metric("subscriptions") == 1)
        hub.update(inventory(sum(placed.values()), "theirs"))
        hub.bind("theirs", **placed)
        before = hub.subscription("theirs")["status"]["specHash"]
        hub.update(spread("theirs", schedulerName="subsched"))
        eventually(lambda before=before: hub.subscription("theirs")["status"]["specHash"] != before)
        assert (hub.placed("theirs"), hub.placed()) == (placed, {"b": 7})


def test_a_copy_is_not_bound_where_it_does_not_fit_though_its_manifest_comes_second(hub):
    hub.create(cluster("a"), cluster("b", 2))
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"password": "aHVudGVyMg=="}}
    hub.create({"kind": "Manifest", "metadata": {"namespace": RESERVED, "name": "secrets.shop.s"}, "template": secret})
    instance = hub.serve()
    hub.agrees_with(instance)
    before = hub.items("Subscription"), hub.version()
    hub.create(replicated(), manifest(3))
    hub.expect(web={"a": None})
    hub.check_capacity_since(*before)


def test_the_manifest_of_a_job_gives_the_size_of_a_copy(hub):
    job, subscription = manifest(None), replicated()
    job["template"] |= {"apiVersion": "batch/v1", "kind": "Job"}
    job["template"]["spec"] = {"parallelism": 3, "template": job["template"]["spec"]["template"]}
    subscription["spec"]["feeds"] = [{"apiVersion": "batch/v1", "kind": "Job", "namespace": "shop", "name": "web"}]
    hub.create(cluster("a"), cluster("b", 2), subscription, job)
    hub.serve()
    hub.expect(web={"a": None})
