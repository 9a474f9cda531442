"""Events in, decisions out. The engine is deterministic: it does no I/O, and reads only the clock that it is given."""

from subsched.engine.checkpoint.store import NOTES, SECTIONS, Changes, Snapshot
from subsched.engine.engine import Engine

__all__ = ["NOTES", "SECTIONS", "Changes", "Engine", "Snapshot"]
