"""One `subsched serve` process, which can be crashed and started again like the servers that it uses."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import httpx

from infra.process import HOST, Server, find_program, free_port


class Instance(Server):
    """`start` returns once it stands by for a fleet. Instances that share a `group` share out their fleets."""

    ready_line = '"role": "standby"'

    def __init__(
        self,
        folder: Path,
        kafka: str,
        redis: str,
        fleets: Sequence[str],
        *,
        group: str,
        flags: Sequence[str] = (),
        program: Sequence[str] = (sys.executable, "-m", "subsched"),
    ) -> None:
        super().__init__(folder)
        self._http = f"{HOST}:{free_port()}"
        self._group = group
        self._program = program
        self._flags = ["--kafka", kafka, "--redis", redis, "--fleet", ",".join(fleets), "--http", self._http, *flags]

    @property
    def url(self) -> str:
        return f"http://{self._http}"

    def get(self, path: str) -> httpx.Response:
        return httpx.get(self.url + path, timeout=30, trust_env=False, verify=False)

    def fleets(self) -> dict[str, dict[str, Any]]:
        """Its status in each fleet; empty while it does not answer."""
        try:
            return {fleet["name"]: fleet for fleet in self.get("/api/v1/status").json()["fleets"]}
        except httpx.TransportError:
            return {}

    def leads(self) -> set[str]:
        return {name for name, fleet in self.fleets().items() if fleet["role"] == "leader"}

    def logged(self, event: str) -> list[dict[str, Any]]:
        """The log's entries for this event, over all starts."""
        return [json.loads(line) for line in self.log.read_text().splitlines() if f'"event": "{event}"' in line]

    def _command(self) -> list[str]:
        # The caller's own settings must not lead it to other servers or topics.
        unset = [part for name in os.environ if name.startswith("SUBSCHED_") for part in ("-u", name)]
        environment = [find_program("env"), *unset, f"SUBSCHED_KAFKA_GROUP={self._group}"]
        return [*environment, *self._program, "serve", *self._flags]
