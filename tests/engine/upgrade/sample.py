"""What one release left behind of a fleet in use: its snapshot and its two topics, as gzipped JSON."""

import gzip
from pathlib import Path

import msgspec

SAMPLES = Path(__file__).parents[2] / "samples"


class Sample(msgspec.Struct):
    now: float
    snapshot: dict[str, dict[str, str]]
    events: list[str]
    decisions: list[tuple[str, str | None]]  # by key; None is a tombstone


def read(path):
    return msgspec.json.decode(gzip.decompress(path.read_bytes()), type=Sample)


def write(path, sample):
    with path.open("xb") as file:  # a sample is never replaced
        file.write(gzip.compress(msgspec.json.encode(sample), mtime=0))
