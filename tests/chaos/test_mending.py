"""What leaders write to the events topic is no event, and must leave each key's last good version last."""

import pytest

from chaos.checker import Kind
from chaos.history import History, Record
from chaos.mending import check_mending
from tests.chaos.histories import SMALL, WEB, decided, faults, scaled

OLD, NEW, BAD = b'{"n": 1}', b'{"n": 2}', b"{"
SENT, OWN = True, False


def misleading(key, *writes, settled=True):
    sent, own = [], []
    for offset, (is_sent, value) in enumerate(writes):
        (sent if is_sent else own).append(Record(offset, 0, key, value))
    return [record.offset for record, _ in check_mending(History(sent, [], [], own), settled=settled)]


@pytest.mark.parametrize(
    ("writes", "expected"),
    [
        ([(SENT, OLD), (SENT, BAD), (OWN, OLD)], []),
        ([(SENT, OLD), (SENT, BAD), (SENT, NEW)], []),
        ([(SENT, BAD)], []),
        ([(SENT, OLD), (SENT, BAD)], [1]),
        ([(SENT, OLD), (SENT, BAD), (SENT, NEW), (OWN, OLD)], [3]),
        ([(SENT, OLD), (SENT, BAD), (SENT, None), (OWN, OLD)], [3]),
        ([(SENT, OLD), (OWN, None)], [1]),
    ],
)
def test_the_last_good_version_ends_up_last(writes, expected):
    assert misleading(WEB.key, *writes) == expected


def test_a_rebalance_has_its_tombstone_once_the_fleet_has_settled():
    assert misleading("Rebalance/r", (SENT, OLD), (OWN, None)) == []
    assert misleading("Rebalance/r", (SENT, OLD)) == [0]
    assert misleading("Rebalance/r", (SENT, OLD), settled=False) == []


def test_a_leader_that_undoes_an_update_does_not_hide_its_loss():
    events, own = [WEB, scaled(WEB, 3)], [(WEB.key, WEB.render())]
    assert faults(events, [decided(WEB, 1, {SMALL: 10})], own=own) == [Kind.LOST, Kind.LOST]
