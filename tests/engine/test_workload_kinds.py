"""Jobs, autoscalers, priority classes and further kinds, as what stands behind a feed."""

from itertools import permutations

import pytest
from msgspec.structs import replace

from subsched.engine import Engine
from subsched.engine.intake.feeds import reserving_nothing
from subsched.engine.simulation import Simulation
from subsched.model.config import Config
from subsched.model.decision import decode_decision, encode_decision
from tests.scenario import WEB, Scenario, binpack, cluster, deleted, events, feed, identified, replicated, spread

VERSIONS = {"Job": "batch/v1", "CronJob": "batch/v1", "Deployment": "apps/v1", "Rollout": "argoproj.io/v1alpha1"}
JOB = "batch/v1/Job/shop/web"
TRAINER = {"Trainer": {"replicas": "spec.roles.0.size", "template": "spec.roles.0.pod"}}


def pod(cpu=1, **fields):
    return {"spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]} | fields}


def named(kind, name="web"):
    return {"apiVersion": VERSIONS.get(kind, "example.com/v1"), "kind": kind, "namespace": "shop", "name": name}


def workload(kind, name="web", **spec):
    metadata = {"namespace": "shop", "name": name}
    return {
        "apiVersion": named(kind)["apiVersion"],
        "kind": kind,
        "metadata": metadata,
        "spec": {"template": pod()} | spec,
    }


def job(parallelism=None, name="web", *, ended=None, **spec):
    status = {"conditions": [{"type": ended, "status": "True"}]}
    return workload("Job", name, parallelism=parallelism, **spec) | {"status": status}


def trainer(size):
    return workload("Trainer", template=None, roles=[{"size": size, "pod": pod(2)}])


def autoscaler(least, kind="Deployment"):
    return workload("HorizontalPodAutoscaler", "auto", minReplicas=least, scaleTargetRef={"kind": kind, "name": "web"})


def priority_class(name, value, **fields):
    return {"kind": "PriorityClass", "metadata": {"name": name}, "value": value} | fields


def in_manifest(template):
    name = f"{template['kind']}.{template['metadata']['name']}"
    return {"kind": "Manifest", "metadata": {"namespace": "clusternet-reserved", "name": name}, "template": template}


def rebuilt(scenario, documents):
    """The decisions of a new leader that reads both topics."""
    engine = Engine(scenario.config, lambda: scenario.simulation.now, following=True)
    for key, decision in scenario.engine.decisions.items():
        engine.learn(key, decision)
    for event in events(*documents):
        engine.apply(event)
    engine.lead()
    engine.drain(100)
    return engine.take_decisions()


def upgraded(scenario, *in_the_topic, **config):
    """The same fleet under this release, with decisions as they were stored before manifests were recorded."""
    snapshot = scenario.engine.snapshot()
    snapshot["decisions"] = {
        key: encode_decision(replace(decode_decision(one), manifests=None, message=""))
        for key, one in snapshot["decisions"].items()
    }
    snapshot["objects"] |= {event.key: event.source for event in events(*in_the_topic)}
    scenario.simulation = Simulation(scenario.config, trace=True, snapshot=snapshot, now=scenario.simulation.now)
    return scenario.send()


@pytest.mark.parametrize("wrap", [dict, in_manifest])
@pytest.mark.parametrize(
    ("manifest", "replicas"),
    [
        (job(), 1),
        (job(5), 5),
        (job(5, completions=3), 3),
        (job(2, completions=9), 2),
        (job(5, ended="FailureTarget"), 5),
        (workload("Rollout"), 1),
        (workload("Rollout", replicas=4), 4),
        (workload("CloneSet", replicas=3), 3),
        (trainer(3), 3),
    ],
)
def test_a_manifest_gives_the_count_in_either_order(manifest, replicas, wrap):
    for order in permutations([wrap(manifest), spread([named(manifest["kind"])])]):
        scenario = Scenario(cluster("a"), cluster("b"), workloadKinds=TRAINER)
        for document in order:
            scenario.send(document)
        assert (sum(scenario.placed().values()), scenario["web"].message) == (replicas, "")
        assert scenario.restart() == []


@pytest.mark.parametrize("ended", ["Complete", "Failed"])
def test_a_job_that_has_ended_gives_its_room_to_the_next(ended):
    fleet = [cluster("a"), binpack([named("Job")]), spread(6, "next")]
    scenario = Scenario(job(8), *fleet)
    assert scenario.placed("next") == {}
    scenario.send(job(8, ended=ended))
    assert (scenario.state(), scenario.placed(), scenario.placed("next")) == (
        ("Scheduled", "Finished"),
        {"a": 0},
        {"a": 6},
    )
    assert scenario.restart() == rebuilt(scenario, [*fleet, job(8, ended=ended)]) == []
    scenario.send(deleted(job()), cluster("b"))
    assert (scenario.state(), scenario.placed()) == (("Scheduled", "Finished"), {"a": 0})
    assert scenario.restart() == rebuilt(scenario, [*fleet, cluster("b")]) == []
    scenario.send(job(2))
    assert (scenario.state(), sum(scenario.placed().values())) == (("Scheduled", "Scheduled"), 2)


def test_a_job_ends_although_its_feed_states_the_count():
    scenario = Scenario(cluster("a"), replicated([feed(3) | named("Job")]), job(5))
    assert scenario.placed() == {"a": 3}
    scenario.send(job(5, ended="Complete"), deleted(job()))
    assert (scenario["web"].reason, scenario.placed()) == ("Finished", {"a": 0})


def test_a_subscription_is_finished_only_once_all_its_counted_feeds_are():
    scenario = Scenario(cluster("a"), job(2, ended="Complete"), spread([named("Job"), feed(3), named("Secret")]))
    assert (scenario["web"].reason, scenario["web"].replicas[JOB], scenario.placed()) == ("Scheduled", [0], {"a": 3})
    scenario.send(spread([named("Job"), named("Secret")]))
    assert scenario["web"].reason == "Finished"


def test_a_suspended_job_holds_nothing_and_has_not_finished():
    scenario = Scenario(cluster("a"), job(4, suspend=True), spread([named("Job")]))
    assert (scenario["web"].reason, scenario["web"].message, scenario.placed()) == (
        "Scheduled",
        f"{JOB} is suspended",
        {"a": 0},
    )
    scenario.send(job(4))
    assert (scenario["web"].message, scenario.placed()) == ("", {"a": 4})


def test_a_counted_feed_whose_manifest_is_deleted_is_not_bound_everywhere():
    fleet = [cluster("a"), cluster("b", 2), binpack([named("Job")])]
    scenario = Scenario(job(8), *fleet)
    before = scenario.placed()
    scenario.send(deleted(job()))
    assert (scenario["web"].reason, scenario.placed()) == ("WaitingForFeeds", before)
    assert scenario.restart() == rebuilt(scenario, fleet) == []


def test_a_successor_forgets_what_its_predecessor_saw():
    scenario = Scenario(cluster("a"), job(ended="Complete"), identified(spread([named("Job")]), "first"))
    scenario.send(deleted(job()), identified(spread([named("Job")]), "second"))
    assert (scenario["web"].reason, scenario["web"].replicas) == ("Scheduled", {JOB: []})


@pytest.mark.parametrize(
    ("kind", "manifests", "cause"),
    [
        ("Job", [], "no requests are known for it"),
        ("Pod", [], "no requests are known for it"),
        ("Trainer", [], "no requests are known for it"),
        ("Deployment", [], "no requests are known for it"),
        ("Job", [job(2) | {"apiVersion": "batch.volcano.sh/v1alpha1"}], "no requests are known for it"),
        ("DaemonSet", [workload("DaemonSet")], "its count is not known"),
        ("Job", [job(-1)], "spec.parallelism: expected int >= 0"),
        ("Trainer", [trainer("many")], "spec.roles.0.size: expected int, got str"),
        ("Trainer", [workload("Trainer")], "spec.roles.0.pod: is not there"),
    ],
)
def test_a_feed_that_reserves_nothing_is_bound_and_named(kind, manifests, cause):
    documents = [*manifests, replicated([named(kind), named("Certificate"), named("Service")])]
    scenario = Scenario(cluster("a"), cluster("b"), *documents, workloadKinds=TRAINER)
    message = f"{'/'.join(named(kind).values())} reserves nothing: {cause}"
    assert (scenario.state(), scenario.placed()) == (("Scheduled", "Scheduled"), {"a": 0, "b": 0})
    assert (scenario["web"].message, scenario["web"].requests) == (message, {})
    assert list(reserving_nothing(events(*documents), scenario.config)) == [("Subscription/shop/web", message)]
    assert scenario.restart() == []


def test_counted_feeds_are_not_said_to_reserve_nothing():
    documents = spread([named("Job"), feed(2)], priorityClassName="unknown"), job(suspend=True)
    assert list(reserving_nothing(events(*documents), Config())) == []


def test_a_rollout_borrows_the_template_of_its_workload_ref():
    rollout = workload("Rollout", replicas=3, template=None, workloadRef={"kind": "Deployment", "name": "base"})
    for order in permutations([rollout, workload("Deployment", "base", replicas=0, template=pod(2))]):
        scenario = Scenario(cluster("a"), spread([named("Rollout")]))
        for document in order:
            scenario.send(document)
        [requests] = scenario["web"].requests.values()
        assert (scenario.placed(), requests["cpu"]) == ({"a": 3}, "2")


@pytest.mark.parametrize("kind", ["Deployment", "Rollout"])
@pytest.mark.parametrize("wrap", [dict, in_manifest])
def test_an_autoscaler_gives_the_count_that_a_workload_leaves_out(kind, wrap):
    for order in permutations([wrap(autoscaler(3, kind)), wrap(workload(kind)), spread([named(kind)])]):
        scenario = Scenario(cluster("a"))
        for document in order:
            scenario.send(document)
        assert scenario.placed() == {"a": 3}
    assert scenario.restart() == []
    for change, replicas in (
        (wrap(autoscaler(3, "StatefulSet")), 1),
        (wrap(autoscaler(4, kind)), 4),
        (deleted(wrap(autoscaler(4))), 1),
        (wrap(workload(kind, replicas=2)), 2),
        (wrap(autoscaler(5, kind)), 2),
    ):
        scenario.send(change)
        assert scenario.placed() == {"a": replicas}


@pytest.mark.parametrize(
    "documents",
    [
        [spread(4, priorityClassName="high")],
        [spread([feed()]), workload("Deployment", replicas=4, template=pod(priorityClassName="high"))],
        [spread([named("Job")]), job(4, template=pod(priorityClassName="high"))],
    ],
)
def test_a_priority_class_is_resolved_in_any_order(documents):
    for order in permutations([*documents, priority_class("high", 100)]):
        scenario = Scenario(cluster("a"), spread(8, "low", priority=50))
        for document in order:
            scenario.send(document)
        scenario.until(60)
        assert (scenario.placed(), scenario.placed("low"), scenario["web"].message) == ({"a": 4}, {"a": 4}, "")
        assert scenario.restart() == []


@pytest.mark.parametrize(
    ("fields", "of_class"),
    [({"priority": 0}, {}), ({}, {"preemptionPolicy": "Never"}), ({"preemptionPolicy": "Never"}, {})],
)
def test_a_class_yields_to_a_stated_priority_and_may_forbid_preempting(fields, of_class):
    scenario = Scenario(cluster("a"), spread(8, "low"), priority_class("high", 100, **of_class))
    scenario.send(spread(4, priorityClassName="high", **fields))
    assert (scenario["web"].reason, scenario.placed("low")) == ("InsufficientCapacity", {"a": 8})


def test_the_message_follows_the_class_and_its_cap():
    scenario = Scenario(cluster("a"), spread(2, priorityClassName="high"), maxPriority=10)
    assert scenario["web"].message == "the PriorityClass 'high' is not known"
    scenario.send(priority_class("high", 500))
    assert scenario["web"].message == "priority 500 counts as 10, the maxPriority of namespace shop"
    assert scenario.restart() == scenario.send(spread(2, priorityClassName="high")) == []
    scenario.send(priority_class("high", 5))
    assert scenario["web"].message == ""
    scenario.send(deleted(priority_class("high", 5)))
    assert scenario["web"].message == "the PriorityClass 'high' is not known"
    assert scenario.engine.state.subscriptions["Subscription/shop/web"].priority == 0


def meet_at_upgrade(scenario, manifests, is_late):
    decisions = upgraded(scenario) + scenario.send(*manifests) if is_late else upgraded(scenario, *manifests)
    return decisions + scenario.until(2000)


each_time = pytest.mark.parametrize("is_late", [False, True])


@each_time
@pytest.mark.parametrize("strategy", [replicated, spread])
@pytest.mark.parametrize("manifest", [job(6), workload("Rollout", replicas=6)])
def test_a_kind_that_is_newly_counted_evicts_nothing(manifest, strategy, is_late):
    web = strategy([named(manifest["kind"])], priority=100)
    scenario = Scenario(cluster("a"), cluster("b"), web, replicated(5, "low"))
    meet_at_upgrade(scenario, [manifest], is_late)
    assert len(scenario.history("low")) == 1
    assert all((one.binding_clusters, one.requests) == (["fleet/a", "fleet/b"], {}) for one in scenario.history())
    assert "reserves nothing for now" in scenario["web"].message
    assert scenario.restart() == []
    scenario.send(strategy([named(manifest["kind"])], priority=101))
    scenario.until(3000)
    assert sum(scenario.placed().values()) == (12 if strategy is replicated else 6)


@each_time
def test_what_ran_uncounted_is_counted_where_it_runs_if_there_is_room(is_late):
    feeds = {name: replicated([named("Job", name)], name, priority=9) for name in ("one", "two")}
    scenario = Scenario(cluster("a"), cluster("b"), *feeds.values(), replicated(1, "low"))
    meet_at_upgrade(scenario, [job(5, "one"), job(5, "two")], is_late)
    [counted] = (name for name in feeds if scenario.placed(name) == {"a": 5, "b": 5})
    [waiting] = feeds.keys() - {counted}
    assert (scenario.placed(waiting), len(scenario.history("low"))) == ({"a": 0, "b": 0}, 1)
    scenario.send(job(5, counted, ended="Complete"))
    assert scenario.restart() == []
    scenario.engine.sweep()
    scenario.until(2001)
    assert (scenario.placed(waiting), scenario[waiting].message) == ({"a": 5, "b": 5}, "")


@each_time
@pytest.mark.parametrize(("others", "replicas"), [(7, 1), (2, 4)])
def test_an_autoscaler_that_is_newly_read_takes_only_free_room(others, replicas, is_late):
    scenario = Scenario(cluster("a"), workload("Deployment"), spread([feed()], priority=9), spread(others, "low"))
    meet_at_upgrade(scenario, [autoscaler(4)], is_late)
    assert (scenario.state(), scenario["web"].replicas[WEB]) == (("Scheduled", "Scheduled"), [replicas])
    assert (len(scenario.history("low")), scenario.restart()) == (1, [])


@each_time
@pytest.mark.parametrize(("of_holder", "of_waiter"), [(0, 100), (-5, 0)])
def test_a_class_that_is_newly_read_evicts_nothing(of_holder, of_waiter, is_late):
    scenario = Scenario(cluster("a"), spread(8, priorityClassName="holder"))
    scenario.send(spread(4, "waiter", priorityClassName="waiter"))
    meet_at_upgrade(scenario, [priority_class("holder", of_holder), priority_class("waiter", of_waiter)], is_late)
    assert all(one.by_cluster() == {"fleet/a": 8} for one in scenario.history())
    assert scenario.restart() == []


def test_more_fields_of_the_same_generation_are_no_change_by_the_owner():
    scenario = Scenario(cluster("a"), spread(8, "low"), priority_class("high", 100))
    scenario.send(identified(spread(4), "u", 1))
    upgraded(scenario)
    scenario.send(identified(spread(4, priorityClassName="high"), "u", 1))
    assert scenario.placed("low") == {"a": 8}
    scenario.send(identified(spread(5, priorityClassName="high"), "u", 2))
    assert scenario.placed("low") == {"a": 3}


def test_a_class_that_is_newly_read_protects_what_is_held_over():
    scenario = Scenario(cluster("a"), spread(8, priorityClassName="high"))
    scenario.send(spread(9, priorityClassName="high"))
    upgraded(scenario, priority_class("high", 100))
    scenario.send(spread(4, "new", priority=50))
    assert (scenario.placed(), scenario["new"].reason) == ({"a": 8}, "InsufficientCapacity")


def test_a_kind_that_is_newly_configured_evicts_nothing():
    scenario = Scenario(cluster("a"), trainer(3), replicated([named("Trainer")], priority=9), spread(7, "low"))
    scenario.config = Scenario(workloadKinds=TRAINER).config
    scenario.restart()
    scenario.until(2000)
    assert (scenario.placed(), len(scenario.history("low"))) == ({"a": 0}, 1)
    scenario.send(deleted(spread(7, "low")), trainer(4))
    assert scenario.placed() == {"a": 4}
    scenario.config = Config()
    scenario.restart()
    assert scenario.placed() == {"a": 4}


@each_time
def test_an_adopted_job_that_runs_in_full_on_each_cluster_is_not_divided(is_late):
    web = spread([named("Job")]) | {"status": {"bindingClusters": ["fleet/a", "fleet/b"]}}
    scenario = Scenario(cluster("a"), cluster("b"), web, *[job(4)] * (not is_late))
    scenario.send(job(4))
    assert (scenario["web"].binding_clusters, scenario["web"].replicas) == (["fleet/a", "fleet/b"], {JOB: []})


def test_a_hub_does_not_divide_what_its_inventory_does_not_count():
    web = spread([feed(2), named("Job")])
    web["metadata"] |= {"resourceVersion": "1"}
    scenario = Scenario(cluster("a"), in_manifest(job(4)), web)
    assert scenario["web"].replicas == {WEB: [2], JOB: []}
