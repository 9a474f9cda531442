"""Events in, decisions out. The engine is deterministic: it does no I/O, and reads only the clock that it is given."""

from subsched.engine.engine import Engine
from subsched.engine.store import NOTES, SECTIONS, Changes, Snapshot

__all__ = ["NOTES", "SECTIONS", "Changes", "Engine", "Snapshot"]
