"""The list of commands."""

from typing import Annotated

import typer

from subsched.cli import offline
from subsched.cli.output import say

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"subsched {version('subsched')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Schedule subscriptions across a fleet of clusters."""


for command in (offline.plan, offline.simulate):
    app.command()(command)
