"""The hashes are those that Clusternet's scheduler, at commit 19245ba, wrote for these specs."""

import pytest

from subsched.hub.spec_hash import spec_hash

PLAIN = {
    "feeds": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "app-0074", "namespace": "shop"}],
    "preemptionPolicy": "PreemptLowerPriority",
    "schedulerName": "default",
    "schedulingStrategy": "Replication",
    "subscribers": [{"clusterAffinity": {"matchLabels": {"region": "r4"}}}],
}
ELABORATE = {
    "clusterTolerations": [
        {"effect": "NoExecute", "key": "k", "operator": "Exists", "tolerationSeconds": 0},
        {"key": "j", "value": "v"},
    ],
    "dividingScheduling": {
        "dynamicDividing": {
            "maxClusters": 3,
            "minClusters": 0,
            "preferredClusters": [
                {"preference": {"matchExpressions": [{"key": "v", "operator": "Gt", "values": ["1"]}]}, "weight": 3}
            ],
            "strategy": "Spread",
            "topologySpreadConstraints": [
                {
                    "labelSelector": {},
                    "matchLabelKeys": ["x"],
                    "maxSkew": 1,
                    "minDomains": 2,
                    "nodeTaintsPolicy": "Honor",
                    "topologyKey": "a<b&é\u2028",
                    "whenUnsatisfiable": "DoNotSchedule",
                }
            ],
        },
        "type": "Static",
    },
    "feeds": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "app-0035", "namespace": "shop"}],
    "preemptionPolicy": "PreemptLowerPriority",
    "priority": 2,
    "schedulerName": "default",
    "schedulingBySubGroup": False,
    "schedulingStrategy": "Dividing",
    "subscribers": [
        {
            "clusterAffinity": {
                "matchExpressions": [{"key": "z", "operator": "DoesNotExist"}],
                "matchLabels": {"region": "r5"},
            },
            "weight": 2,
        }
    ],
}


@pytest.mark.parametrize(("spec", "written"), [(PLAIN, 27394775), (ELABORATE, 2980606300)])
def test_the_hash_is_clusternets(spec, written):
    assert spec_hash(spec) == written


def test_what_go_leaves_out_does_not_count():
    assert spec_hash(PLAIN | {"clusterTolerations": [], "policy": {"moves": "Auto"}}) == spec_hash(PLAIN)
    assert spec_hash(PLAIN | {"priority": 0}) != spec_hash(PLAIN)
