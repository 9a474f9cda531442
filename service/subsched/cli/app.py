"""The list of commands."""

from typing import Annotated

import typer

from subsched.cli import changes, checkpoint, dead_letters, listing, maintenance, offline, questions, sources
from subsched.cli.agent.command import agent
from subsched.cli.backup import backup, restore
from subsched.cli.configuration import config
from subsched.cli.deleting import delete
from subsched.cli.demo import demo
from subsched.cli.history import history
from subsched.cli.output import say
from subsched.cli.serve import serve
from subsched.cli.watching import watch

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


for command in (
    demo,
    offline.plan,
    offline.simulate,
    sources.validate,
    serve,
    changes.apply,
    delete,
    listing.get,
    watch,
    history,
    questions.explain,
    questions.what_if,
    config,
    maintenance.cordon,
    maintenance.uncordon,
    maintenance.drain,
    maintenance.rebalance,
    agent,
    backup,
    restore,
):
    # Said outright, or the list of commands would cut each summary short.
    app.command(short_help=(command.__doc__ or "").partition("\n")[0])(command)
app.add_typer(dead_letters.app, name="dead-letters")
app.add_typer(checkpoint.app, name="checkpoint")
