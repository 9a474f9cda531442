"""Doing what a fix says, as its reader would: each wording, and the change that it asks for."""

import re
from dataclasses import replace
from functools import partial

from subsched.model.quantity import parse_quantity
from tests.engine.fixes.obstacles import change_feeds
from tests.engine.oracle.problem import Place

# For when nothing can be tried, so these promise nothing.
ADVICE = re.compile(
    r"send the manifest of .+|no node of its clusters (has|matches) .+|add .*a cluster that its subscribers select"
)


class UnknownWording(Exception):
    pass


def apply(trial, fix):
    """Make all of a fix's changes together. Gives the form of each."""
    before, forms = trial.web, []
    for part in fix.split("; "):
        for form, (pattern, change) in FORMS.items():
            if match := re.fullmatch(pattern, part):
                change(trial, *match.groups())
                forms.append(form)
                break
        else:
            raise UnknownWording(fix)
    if trial.web == before:
        trial.send()
    else:
        trial.send(trial.web)
    return forms


def _amounts(text):
    pairs = (amount.split(" ") for amount in text.split(" and "))
    return {resource: parse_quantity(resource, quantity) for quantity, resource in pairs}


def _add_to_cluster(trial, cluster, amounts):
    trial.fleet.capacity[Place(cluster)].update(_amounts(amounts))


def _add_to_node(trial, node, cluster, amounts):
    trial.fleet.capacity[Place(cluster, node)].update(_amounts(amounts))


def _raise_quota(trial, amounts):
    for resource, amount in _amounts(amounts).items():
        trial.fleet.quota[resource] += amount


def _setting(**values):
    def change(trial):
        trial.web = replace(trial.web, **values)

    return change


def _tolerate(trial, key):
    trial.web = replace(trial.web, tolerations=(*trial.web.tolerations, key))


def _stop_selecting(trial, label):
    looser = (replace(one, labels=_without(one.labels, label)) for one in trial.web.subscribers)
    trial.web = replace(trial.web, subscribers=tuple(looser))


def _relax_spread(trial, label):
    trial.web = replace(trial.web, max_skews=_without(trial.web.max_skews, label))


def _ungroup(trial):
    trial.web = replace(trial.web, subscribers=tuple(replace(one, keep=0) for one in trial.web.subscribers))


def _make_ready(trial, first, others):
    for name in trial.fleet.clusters if others else [first]:
        trial.fleet.clusters[name].ready = True


def _uncordon(trial, node, cluster):
    trial.fleet.unschedulable.remove(Place(cluster, node))


def _change_cluster(trial, cluster):
    trial.fleet.clusters[cluster].labels["mended"] = "yes"


def _without(mapping, key):
    return {name: value for name, value in mapping.items() if name != key}


def _of_the_spec(change):
    return rf"(?:try )?{change}(?: would add \d+ clusters?)?(?:, and it would then fit)?"


SHORT = r"is (\S+ \S+(?: and \S+ \S+)*) short"
FORMS = {
    "cluster": (rf"fleet/(\w+) {SHORT}", _add_to_cluster),
    "node": (rf"node (\w+) of fleet/(\w+) {SHORT}", _add_to_node),
    "quota": (rf"the quota of namespace shop {SHORT}", _raise_quota),
    "toleration": (_of_the_spec(r"tolerating (\w+)"), _tolerate),
    "node taint": (_of_the_spec("tolerating the node taint pool"), partial(change_feeds, tolerant=True)),
    "node affinity": (_of_the_spec("relaxing its node affinity"), partial(change_feeds, racks=())),
    "one to a node": (_of_the_spec("allowing several replicas on a node"), partial(change_feeds, one_to_a_node=False)),
    "selector": (_of_the_spec(r"not selecting on the label (\w+)"), _stop_selecting),
    "maxClusters": (_of_the_spec("raising maxClusters"), _setting(max_clusters=0)),
    "minClusters": (_of_the_spec("lowering minClusters"), _setting(min_clusters=0)),
    "topology": (_of_the_spec(r"relaxing the spread over (\w+)"), _relax_spread),
    "sub-groups": (_of_the_spec("turning off schedulingBySubGroup"), _ungroup),
    "preemption": (
        "with preemptionPolicy PreemptLowerPriority it would fit, at the cost of lower priorities",
        _setting(preempts=True),
    ),
    "readiness": (r"fleet/(\w+) (?:matches, but is|and (\d+) more match, but are) not ready", _make_ready),
    "unschedulable": (r"node (\w+) of fleet/(\w+) matches, but is unschedulable", _uncordon),
    "rejection": (
        r"the agent of fleet/(\w+) rejected it, so it is avoided until that cluster or one of its nodes changes",
        _change_cluster,
    ),
}
