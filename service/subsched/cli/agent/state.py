"""What the agent has accepted, kept on disk.

Nothing else tells a restarted agent which replicas run already, and must stay whatever has become of their nodes, from
those that were placed while it was away, and are still to be checked.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from subsched.cli.errors import Failure
from subsched.model.decision import Decision, decode_decision, encode_decision

STATE_FORMAT = 1


class AcceptedDecisions:
    """The last accepted decision of each subscription that runs on the cluster."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._as_failure():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, isolation_level=None, timeout=0)
            (stored_format,) = self._database.execute("PRAGMA user_version").fetchone()
            if stored_format not in (0, STATE_FORMAT):
                raise Failure(f"{path}: has format {stored_format}, and this version reads format {STATE_FORMAT}")
            self._database.executescript(f"""
                PRAGMA locking_mode = EXCLUSIVE;  -- one agent to a file
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                PRAGMA user_version = {STATE_FORMAT};
                CREATE TABLE IF NOT EXISTS accepted (key TEXT PRIMARY KEY, decision BLOB NOT NULL);
            """)
            rows = self._database.execute("SELECT key, decision FROM accepted ORDER BY rowid")
            self.by_key: dict[str, Decision] = {key: decode_decision(decision) for key, decision in rows}

    def put(self, decision: Decision) -> None:
        with self._as_failure():
            self._database.execute("REPLACE INTO accepted VALUES (?, ?)", (decision.key, encode_decision(decision)))
        self.by_key[decision.key] = decision

    def remove(self, key: str) -> None:
        with self._as_failure():
            self._database.execute("DELETE FROM accepted WHERE key = ?", (key,))
        del self.by_key[key]

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _as_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, msgspec.DecodeError) as error:
            raise Failure(f"cannot keep the agent's state in {self._path} (see --state): {error}") from error
