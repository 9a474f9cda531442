"""The decision record: the whole placement of one subscription."""

from typing import Literal

import msgspec
from msgspec import Struct

DECISION_FORMAT = 1

Phase = Literal["Scheduled", "Partial", "Unschedulable", "Deleted"]


class HeldRoom(Struct, rename="camel", omit_defaults=True, gc=False):
    """Room for a number of equal replicas, by cluster and by node."""

    feed: str
    requests: dict[str, str]
    clusters: dict[str, int]
    nodes: dict[str, dict[str, int]] = {}


class Nomination(Struct, rename="camel", gc=False):
    """Room that is held for a preemptor while its victims stop."""

    until: float
    room: list[HeldRoom]


class Decision(Struct, rename="camel", omit_defaults=True, gc=False):
    """Where a subscription runs. Each list in `replicas` and `nodes` is empty or parallel to `bindingClusters`."""

    format: int
    kind: str
    subscription: str
    uid: str | None
    observed_generation: int | None
    revision: int
    time: float
    phase: Phase
    reason: str
    message: str
    binding_clusters: list[str]
    replicas: dict[str, list[int]]
    requests: dict[str, dict[str, str]]
    nodes: dict[str, list[dict[str, int]]] | None = None
    nomination: Nomination | None = None
    basis: str | None = None  # a digest of the weights or limits that the replicas were divided by

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.subscription}"


encode_decision = msgspec.json.Encoder().encode
decode_decision = msgspec.json.Decoder(Decision).decode
