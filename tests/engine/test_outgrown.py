"""A subscription whose larger requests do not fit is woken as soon as its replicas can grow where they are."""

from tests.scenario import Scenario, cluster, rejection, replicated, spread

ZONES = {"topologySpreadConstraints": [{"topologyKey": "zone"}]}


def test_replication_grows_once_the_replicas_that_it_holds_fit():
    fleet = Scenario(cluster("a", 1), cluster("b", 20), replicated(1))
    fleet.send(replicated(4, cpu=2))
    fleet.until(60)
    fleet.send(cluster("a", 2))
    assert list(fleet["web"].replicas.values()) == [[1, 4]]


def test_growing_in_place_needs_no_room_in_the_poorest_domain():
    fleet = Scenario(cluster("a", 2, zone="x"), spread(2, limits=ZONES))
    fleet.send(cluster("b", 0, zone="y"), cluster("c", 9, zone="x"))
    fleet.send(spread(2, cpu=2, limits=ZONES))
    fleet.until(60)
    assert fleet.state() == ("Partial", "ConstraintUnsatisfiable")
    fleet.send(cluster("a", 4, zone="x"))
    assert fleet.state() == ("Scheduled", "Scheduled")


def test_replication_that_is_outgrown_lacks_room_even_if_a_cluster_rejected_it():
    fleet = Scenario(cluster("a", 2), cluster("b", 2), replicated(1))
    fleet.send(rejection("a", 1))
    fleet.send(replicated(1, cpu=3))
    fleet.until(20)
    assert fleet.state() == ("Partial", "InsufficientCapacity")
