"""The `serve` command."""

from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING, Annotated

from subsched.cli.hosting import DEFAULT_HTTP, Host, exit_on_signal, run_loop
from subsched.cli.logs import LogFormat, LogLevel, configure_logs
from subsched.cli.options import ConfigFile, Context, Kafka, option
from subsched.model.errors import InvalidInput

if TYPE_CHECKING:
    from subsched.hub.bridge import HubBridge


def serve(
    kafka: Kafka = None,
    redis: Annotated[
        str | None,
        option("--redis", metavar="URL", help="Where to keep checkpoints. Without it, each start reads the topics."),
    ] = None,
    fleet: Annotated[
        list[str] | None, option("--fleet", metavar="NAME", help="A fleet to run; repeatable.  [default: default]")
    ] = None,
    http: Annotated[
        str, option("--http", metavar="ADDR", help="HOST:PORT for the API, or off. Port 0 takes a free one.")
    ] = DEFAULT_HTTP,
    config: ConfigFile = None,
    embedded: Annotated[
        bool, option("--embedded", help="Run without Kafka and Redis, and take events over HTTP. Nothing is kept.")
    ] = False,
    hub: Annotated[
        bool, option("--hub", help="Schedule the Clusternet hub that kubectl would reach, and write its statuses.")
    ] = False,
    context: Context = None,
    lease: Annotated[
        str | None, option("--lease", metavar="NAME", help="With --hub, the Lease to hold.  [default: by the profiles]")
    ] = None,
    accept_gap: Annotated[
        bool, option("--accept-gap", help="Go on even if records were lost, to retention or with a topic.")
    ] = False,
    refill_topics: Annotated[
        bool, option("--refill-topics", help="Fill empty topics from a checkpoint of others, as after losing Kafka.")
    ] = False,
    instance: Annotated[
        str | None, option("--instance", metavar="NAME", help="What standbys call this instance.  [default: its URL]")
    ] = None,
    log_format: Annotated[
        LogFormat, option("--log-format", help="auto: text on a terminal, else JSON.")
    ] = LogFormat.AUTO,
    log_level: Annotated[LogLevel, option("--log-level", help="The least that is logged.")] = LogLevel.INFO,
) -> None:
    """Run the scheduler: events in over Kafka, decisions out, checkpoints in Redis.

    TLS, SASL, passwords, topic names and SUBSCHED_TOKEN come from the environment: see docs/connections.md.
    """
    exit_on_signal()
    import structlog

    from subsched.model.files import load_config
    from subsched.runtime.ports import Broker, Checkpoints
    from subsched.runtime.settings import KafkaSettings, RedisSettings, check_name

    if not embedded and not kafka:
        raise InvalidInput("give --kafka HOSTS (or SUBSCHED_KAFKA), or --embedded to run without Kafka and Redis")
    given = ",".join(fleet or ()).replace(",", " ").split() or ["default"]
    fleets = [check_name("a fleet's name", name) for name in dict.fromkeys(given)]
    if hub and len(fleets) > 1:
        raise InvalidInput("--hub serves one fleet: run another instance for the others")
    if not hub and (context or lease):
        raise InvalidInput("--context and --lease go with --hub")
    settings = load_config(config)
    configure_logs(log_format, log_level)
    log = structlog.get_logger()
    host = Host.open(http, instance)

    async def reach_hub(stack: AsyncExitStack) -> "HubBridge":
        from subsched.hub.api import Api
        from subsched.hub.bridge import HubBridge

        api = await stack.enter_async_context(Api.open(context))
        served = {profile.scheduler_name for profile in settings.profiles}
        bridge = HubBridge(api, served, host.instance, lease, embedded=embedded)
        await bridge.check()
        return bridge

    async def connect(stack: AsyncExitStack, seat: Broker | None) -> tuple[Broker, Checkpoints | None]:
        if embedded or not kafka:
            from subsched.runtime.memory import MemoryBroker, MemoryCheckpoints

            if seat is None:
                log.warning("embedded: Kafka and Redis are not used, and nothing is kept when this process ends")
            return seat or MemoryBroker(), MemoryCheckpoints()
        from subsched.runtime.kafka import connect_kafka
        from subsched.runtime.redis import connect_redis

        checkpoints = await stack.enter_async_context(connect_redis(RedisSettings.load(redis))) if redis else None
        broker = await stack.enter_async_context(connect_kafka(KafkaSettings.load(kafka)))
        if checkpoints is None:
            log.warning("no --redis: there is no checkpoint, so each start reads the topics and backoffs begin anew")
        return broker, checkpoints

    async def main() -> None:
        async with AsyncExitStack() as stack:
            bridge = await reach_hub(stack) if hub else None
            broker, checkpoints = await connect(stack, bridge.seat if bridge else None)
            from subsched.runtime.service import Service

            service = Service(
                broker,
                checkpoints,
                fleets,
                settings,
                instance=host.instance,
                accept_gap=accept_gap,
                refill_topics=refill_topics,
            )
            log.info("starting", instance=host.instance, fleets=fleets)
            runner = service.fleets[fleets[0]]
            runner.bridge = bridge
            await host.run(service, settings, embedded=embedded, beside=partial(bridge.run, runner) if bridge else None)
        log.info("stopped")

    run_loop(main)
