"""The `demo` command."""

from typing import Annotated

from subsched.cli.hosting import DEFAULT_HTTP, Host, exit_on_signal, run_loop
from subsched.cli.logs import LogFormat, LogLevel, configure_logs
from subsched.cli.options import option
from subsched.cli.output import say
from subsched.cli.progress import LOADING_ENGINE, progress
from subsched.web.address import LOOPBACK


def demo(
    seconds: Annotated[
        float | None, option("--seconds", metavar="N", min=0, help="End after this long, and not on Ctrl-C only.")
    ] = None,
    http: Annotated[
        str | None,
        option("--http", metavar="ADDR", help=f"For the dashboard, or off.  [default: {DEFAULT_HTTP}, or a free port]"),
    ] = None,
) -> None:
    """Run the service, a sample fleet and live traffic in one process, with the dashboard."""
    exit_on_signal()
    configure_logs(LogFormat.TEXT, LogLevel.WARNING)
    host = _open_host(http)
    say("subsched demo: the real service, on in-process stand-ins for Kafka and Redis. Nothing is kept.")
    with progress() as bar:
        bar.show(LOADING_ENGINE)
        import anyio

        from subsched.cli.demo_story import CONFIG, Story
        from subsched.runtime.memory import MemoryBroker, MemoryCheckpoints
        from subsched.runtime.service import Service

    async def main() -> None:
        service = Service(MemoryBroker(), MemoryCheckpoints(), config=CONFIG, instance=host.instance)
        story = Story(service.fleets["default"])

        async def tell() -> None:
            await story.set_up()
            if host.listener:
                say(f"Dashboard: {host.instance}/")
            say("Ctrl-C ends it." if seconds is None else f"It ends by itself after {seconds:g} s.")
            with anyio.move_on_after(seconds):
                await story.tell()
            service.stop()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(tell)
            await host.run(service, CONFIG, embedded=True)
            tasks.cancel_scope.cancel()
        say("", f"Ended after {story.totals()}. Nothing was kept.")

    run_loop(main)


def _open_host(http: str | None) -> Host:
    if http:
        return Host.open(http)
    try:
        return Host.open(DEFAULT_HTTP)
    except OSError:
        return Host.open(f"{LOOPBACK}:0")
