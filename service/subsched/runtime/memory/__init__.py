"""The ports, in process: for embedded mode and the fault simulation. Nothing outlives the process."""

from subsched.runtime.memory.broker import MemoryBroker
from subsched.runtime.memory.store import MemoryCheckpoints

__all__ = ["MemoryBroker", "MemoryCheckpoints"]
