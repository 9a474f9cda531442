"""Reads the kinds in which an operator asks for something: Cordon and Rebalance."""

import re

from subsched.model import wire
from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_MESSAGE_CHARACTERS
from subsched.model.names import checked_name, qualified_name
from subsched.model.objects import Cordon, Rebalance
from subsched.model.values import read_flag, read_text


def read_cordon(cordon: wire.Cordon) -> Cordon:
    reason = read_text(cordon.reason, "reason")[:MAX_MESSAGE_CHARACTERS]
    return Cordon(qualified_name(cordon.cluster, "cluster"), read_flag(cordon.drain, "drain"), reason)


def read_rebalance(rebalance: wire.Rebalance) -> Rebalance:
    """An empty list names none. Guessing "all" would let an empty search move the whole fleet."""
    if rebalance.subscriptions is None:
        namespace = None if rebalance.namespace is None else checked_name(rebalance.namespace, "namespace")
        return Rebalance(rebalance.name, None, namespace)
    if rebalance.namespace is not None:
        raise InvalidInput("namespace: cannot be given beside subscriptions")
    names = {
        qualified_name(re.sub("^(Subscription|Task)/(?=.*/)", "", name), f"subscriptions[{index}]")
        for index, name in enumerate(rebalance.subscriptions)
    }
    return Rebalance(rebalance.name, tuple(sorted(names)))
