"""Envelopes, keys, deletes and Lists."""

import pytest

from subsched.model.decode import decode_record, delete_event
from subsched.model.encode import rejection_event
from subsched.model.errors import InvalidInput
from subsched.model.kinds import KINDS, canonical_kind
from subsched.model.objects import Rejection
from tests.model.builders import EVERY_KIND, encoded, event, manifest, node, refusal, subscription

each_kind = pytest.mark.parametrize("document", EVERY_KIND, ids=lambda document: document["kind"])


def test_keys():
    assert {event(document).key for document in EVERY_KIND} == {
        *(f"{kind}/shop/web" for kind, known in KINDS.items() if "metadata" in known.shape.__struct_fields__),
        "Cordon/fleet/a",
        "Rebalance/once",
        "KnownCapacity/fleet/a",
        "Node/fleet/a/n1",
        "Task/default/job",
        "Rejection/shop/web/fleet/a",
    }


@each_kind
@pytest.mark.parametrize("event_type", ["ADDED", "MODIFIED"])
def test_a_watch_event_means_what_its_object_does(document, event_type):
    value = encoded({"time": 3, "type": event_type, "object": document, "unknown": [1]})
    [found] = decode_record(event(document).key.encode(), value)
    assert (found.object, found.time, found.source) == (event(document).object, 3, value)


@each_kind
def test_a_null_value_deletes_its_key(document):
    key = event(document).key
    [found] = decode_record(key.encode(), None)
    assert (found.key, found.object) == (key, None)
    assert decode_record(key.encode(), found.source) == [found]


@pytest.mark.parametrize("spec", [{"feeds": []}, {"priority": "broken"}, None])
def test_a_delete_needs_only_the_name(spec):
    metadata = {"name": "web", "uid": "u-1", "generation": 4}
    deleted = {"type": "DELETED", "object": {"kind": "Subscription", "metadata": metadata, "spec": spec}}
    terminating = deleted["object"] | {"metadata": metadata | {"deletionTimestamp": "2026-01-01T00:00:00Z"}}
    for found in (event(deleted), event(terminating)):
        assert (found.key, found.object, found.uid, found.generation) == ("Subscription/default/web", None, "u-1", 4)


@pytest.mark.parametrize(
    "document",
    [
        {"type": "BOOKMARK", "object": {"kind": "Subscription", "metadata": {"resourceVersion": "1"}}},
        {"type": "ERROR", "object": {"kind": "Status", "code": 410}},
        {"type": "ADDED", "object": {"kind": "Service", "spec": 7}},
        {"kind": "Secret", "type": "Opaque", "time": "noon"},
        {"kind": "PodList", "items": [{"metadata": {}}]},
        {"kind": "List", "items": None},
    ],
)
def test_skips(document):
    assert decode_record(b"any/key", encoded(document)) == []


def test_a_null_value_under_an_unknown_kind_is_skipped():
    assert decode_record(b"Service/shop/web", None) == []


@pytest.mark.parametrize("envelope", [{}, {"type": "ADDED", "time": 5}, {"type": "DELETED"}])
def test_each_item_of_a_list_is_an_event_of_its_own(envelope):
    items = {"kind": "List", "items": [*EVERY_KIND, {"kind": "Service"}]}
    found = decode_record(None, encoded(envelope | {"object": items} if envelope else items))
    expected = [None if envelope.get("type") == "DELETED" else event(document).object for document in EVERY_KIND]
    assert [one.object for one in found] == expected
    assert {one.time for one in found} == {envelope.get("time")}
    assert all(decode_record(one.key.encode(), one.source) == [one] for one in found)


def test_a_typed_list_gives_its_items_their_kind():
    [found] = decode_record(None, encoded({"kind": "ManagedClusterList", "items": [{"metadata": {"name": "a"}}]}))
    assert found.key == "ManagedCluster/default/a"
    assert decode_record(None, found.source) == [found]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (b"", "not valid JSON: it is empty"),
        (b'{"kind":', "not valid JSON: it ends too early"),
        (b"{} {}", "not valid JSON: trailing characters"),
        (b'{"kind":"Service","x":"\xff"}', "is not UTF-8 text (byte 23)"),
        (b'{"kind":"Service","x":"\0"}', "not valid JSON: invalid character"),
        (b'{"kind":"Service","x":"\n","y":' + b"[" * 5000, "not valid JSON: invalid character"),
        (b"null", "expected object, got null"),
        ({}, "kind: is required"),
        ({"kind": "Node "}, "kind: 'Node ' must be spelled Node"),
        ({"kind": "subscription"}, "kind: 'subscription' must be spelled Subscription"),
        ({"type": "PUT", "object": node()}, "type: 'PUT' is not one of ADDED, BOOKMARK, DELETED, ERROR, MODIFIED"),
        ({"time": -1, "object": node()}, "time: expected float >= 0.0"),
        ({"kind": "Subscription"}, "Subscription: metadata: is required"),
        (manifest("Subscription"), "Subscription shop/web: spec: is required"),
        (manifest("Deployment", 12), "Deployment: metadata.name: expected str, got int; put it in quotes"),
        (manifest("Deployment", "a/b"), "Deployment: metadata.name: 'a/b' may hold no '/'"),
        (
            manifest("Deployment", "a\x1b[2J"),
            "Deployment: metadata.name: 'a\\x1b[2J' holds a control or invisible character",
        ),
        (manifest("Deployment", "a" * 254), "Deployment: metadata.name: is over the limit of 253 characters"),
        (node(cluster="a/b/c"), "Node: cluster: 'a/b' may hold no '/'"),
        ({"kind": "List", "items": [node(), 7]}, "items[1]: expected object"),
        ({"kind": "List", "items": [node(), node(name="")]}, "items[1]: Node: name: is required"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(value, message):
    assert refusal(value) == message


def test_a_key_that_is_not_the_objects_is_refused():
    assert refusal(subscription(), b"shop/web") == "key: 'shop/web' must be the object's, 'Subscription/shop/web'"
    assert "must be the object's" in refusal({"kind": "List", "items": [node(), node(name="n2")]}, b"Node/fleet/a/n1")


def test_a_rejection_may_have_any_key_of_its_kind():
    assert (
        len(
            decode_record(b"Rejection/shop/web", encoded(next(one for one in EVERY_KIND if one["kind"] == "Rejection")))
        )
        == 1
    )
    assert "must be the object's" in refusal(EVERY_KIND[-1], b"Subscription/shop/web")


@pytest.mark.parametrize("key", [None, b"Subscription/web", b"Subscription//web", b"Node/a/b/c/d", b"Task/a/\xff"])
def test_a_null_value_under_a_broken_key_is_refused(key):
    with pytest.raises(InvalidInput):
        decode_record(key, None)


def test_deleting_by_a_kind_and_name_as_people_type_them():
    assert delete_event(canonical_kind("subscriptions"), "web").key == "Subscription/default/web"
    assert delete_event(canonical_kind("Cluster"), "fleet/a").key == "ManagedCluster/fleet/a"
    with pytest.raises(InvalidInput, match="expected NAMESPACE/CLUSTER/NAME"):
        delete_event("Node", "n1")
    with pytest.raises(InvalidInput, match="not one of the kinds Subscription, ManagedCluster"):
        canonical_kind("pod")


def test_a_rejection_is_written_with_its_wire_names():
    rejection = Rejection("shop/web", "fleet/a", 7, "u-1", "no room", "Task", {"Task/shop/web": 0})
    written = rejection_event(rejection)
    assert (written.key, written.object, written.uid) == ("Rejection/shop/web/fleet/a", rejection, None)
    assert b'"subscriptionKind":"Task","accepted":{"Task/shop/web":0}' in written.source
