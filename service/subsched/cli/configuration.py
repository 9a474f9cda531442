"""`config`: the configuration in force."""

from pathlib import Path
from typing import Annotated

import typer

from subsched.cli.connection import ask_api
from subsched.cli.options import Fleet, Output, Server
from subsched.cli.output import Format, note, write_object
from subsched.model.config import config_digest


def config(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Show this one instead, to compare.")] = None,
    output: Output = Format.YAML,
    server: Server = None,
    fleet: Fleet = None,
) -> None:
    """Show the configuration that the service runs with, defaults included."""
    from subsched.model.files import load_config

    settings: object
    if file:
        settings = written = load_config(file)
        digest = config_digest(written)
    else:
        in_force = ask_api(server, fleet, lambda api: api.config())
        settings, digest = in_force.config, in_force.digest
    write_object(settings, Format.YAML if output is Format.TABLE else output)
    note(f"Digest: {digest}")
