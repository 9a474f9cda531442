"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from subsched.cli.output import Format
from subsched.model.decision import Phase
from subsched.model.reading import Validation


def option(name: str, *short_names: str, help: str, variable: str = "", **settings: Any) -> Any:
    """An option with its variable: `--dry-run` is also SUBSCHED_DRY_RUN.

    One that means something else on another command has a `variable` of its own, so that setting that one is safe.
    """
    variable = variable or "SUBSCHED_" + name.removeprefix("--").replace("-", "_").upper()
    return typer.Option(name, *short_names, help=help, envvar=variable, **settings)


def was_typed(context: typer.Context, parameter: str) -> bool:
    source = context.get_parameter_source(parameter)
    return source is not None and source.name == "COMMANDLINE"


def _validation(word: str) -> Validation:
    try:
        return Validation({"true": "strict", "false": "ignore"}.get(word, word))  # as kubectl takes them
    except ValueError:
        raise typer.BadParameter(f"{word!r} is not one of {', '.join(Validation)}") from None


Output = Annotated[Format, option("--output", "-o", help="How to print the result.")]
ConfigFile = Annotated[Path | None, option("--config", metavar="FILE", help="The scheduler's configuration, in YAML.")]
Files = Annotated[
    list[str] | None,
    option("--filename", "-f", metavar="PATH", help="A file, a folder, or - for stdin. May be repeated."),
]
Namespace = Annotated[str | None, option("--namespace", "-n", metavar="NS", help="Only this namespace.")]
PhaseFilter = Annotated[Phase | None, option("--phase", help="Only subscriptions in this phase.")]
Recursive = Annotated[bool, option("--recursive", "-R", help="Read the folders within folders too.")]
DefaultNamespace = Annotated[
    str | None,
    option("--namespace", "-n", metavar="NS", variable="SUBSCHED_DEFAULT_NAMESPACE", help="For whatever names none."),
]
Validate = Annotated[
    Validation,
    option("--validate", metavar="strict|warn|ignore", parser=_validation, help="For unknown keys and unread values."),
]
Fleet = Annotated[str | None, option("--fleet", metavar="NAME", help="The fleet, if it is not the default one.")]
Kafka = Annotated[str | None, option("--kafka", metavar="HOSTS", help="Kafka's brokers, as host:port,host:port.")]
Server = Annotated[str | None, option("--server", metavar="URL", help="The service's HTTP API, if it is not local.")]
Context = Annotated[str | None, option("--context", metavar="NAME", help="The kubeconfig's context, with --hub.")]
_PATHS = typer.Argument(metavar="PATH...", help="JSON, JSON Lines or YAML files, folders of them, or - for stdin.")
Paths = Annotated[list[str], _PATHS]
OptionalPaths = Annotated[list[str] | None, _PATHS]
