"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from subsched.cli.output import Format


def option(name: str, *short_names: str, help: str, **settings: Any) -> Any:
    """An option with its variable: `--dry-run` is also SUBSCHED_DRY_RUN."""
    variable = "SUBSCHED_" + name.removeprefix("--").replace("-", "_").upper()
    return typer.Option(name, *short_names, help=help, envvar=variable, **settings)


Output = Annotated[Format, option("--output", "-o", help="How to print the result.")]
ConfigFile = Annotated[Path | None, option("--config", metavar="FILE", help="The scheduler's configuration, in YAML.")]
Paths = Annotated[
    list[str],
    typer.Argument(metavar="PATH...", help="JSON, JSON Lines or YAML files, folders of them, or - for stdin."),
]
