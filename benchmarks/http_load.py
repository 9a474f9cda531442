"""The latency of decisions and the service's memory, while a crowd presses on the HTTP API."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from threading import Event

from benchmarks.figure import Figure
from benchmarks.lab import Lab
from benchmarks.latency import EVENTS_PER_SECOND, percentile, round_trips_millis
from benchmarks.rig.crowd import Crowd, Tally, pressing
from benchmarks.rig.deployment import RESIDENT, Deployment, metric
from benchmarks.workloads.events import Record, Workload
from benchmarks.workloads.mixed import arrivals, mixed
from chaos.waiting import Failure
from subsched.model.api import API_PREFIX, MAX_BODY_BYTES, MAX_PAGE_ITEMS

WARM_UP_EVENTS = 60_000  # for the broker, as in `latency`; they are also what the readers find
QUIET_EVENTS = 30_000
LOADED_EVENTS_PER_ROUND = 30_000
READERS = 200
PROMPT_STREAMS, SLOW_STREAMS, STALLED_STREAMS = 10, 10, 10
POSTERS = 8
MAX_SLOWDOWN = 2
MAX_QUIET_MILLIS = 500
MAX_ADDED_MIB = 256
SAMPLE_SECONDS = 1.0
MIB = 1 << 20


def http_load(lab: Lab) -> Iterator[Figure]:
    """decisions at 1,000 events/s beside 200 HTTP readers, slow and stalled streams, and bodies at the limit"""
    warm_up, quiet, loaded = map(lab.scaled, (WARM_UP_EVENTS, QUIET_EVENTS, LOADED_EVENTS_PER_ROUND * lab.rounds))
    workload = mixed(warm_up + quiet + loaded)
    records = iter(workload.subscriptions)
    with lab.deployment() as deployment:

        def decide(count: int) -> list[float]:
            topics = deployment.events_topic, deployment.decisions_topic
            return round_trips_millis(deployment.kafka, *topics, list(islice(records, count)))

        deployment.fill(Workload(workload.fleet, []))
        empty_bytes = metric(deployment.leader, RESIDENT)
        decide(warm_up)
        calm = decide(quiet)
        if (quiet_p99 := percentile(99, [calm])) > MAX_QUIET_MILLIS:
            raise Failure(f"the p99 is {quiet_p99:,.0f} ms with no load: the machine is too busy for a comparison")
        quiet_bytes = metric(deployment.leader, RESIDENT)
        with pressing(_crowd(deployment, workload)) as tally, ThreadPoolExecutor(1) as pool:
            done = Event()
            peak = pool.submit(_peak_bytes, deployment, done)
            try:
                pressed = decide(loaded)
            finally:
                done.set()
    _check_served(tally)
    loaded_p99 = percentile(99, [pressed])
    detail = (
        f"{loaded_p99:.1f} ms, and {quiet_p99:.1f} ms when quiet; "
        f"medians {percentile(50, [pressed]):.1f} and {percentile(50, [calm]):.1f} ms; "
        f"{_served(tally, loaded / EVENTS_PER_SECOND)}"
    )
    yield Figure("p99 of decisions under HTTP load", loaded_p99 / quiet_p99, "x quiet", "at most", MAX_SLOWDOWN, detail)
    state_bytes = (quiet_bytes - empty_bytes) / (warm_up + quiet) * loaded
    detail = (
        f"{peak.result() / MIB:,.0f} MiB resident at most; {quiet_bytes / MIB:,.0f} MiB before, "
        f"and {state_bytes / MIB:,.0f} MiB for the subscriptions that came meanwhile"
    )
    added_mib = max(0, peak.result() - quiet_bytes - state_bytes) / MIB
    yield Figure("memory added by HTTP load", added_mib, "MiB", "under", MAX_ADDED_MIB, detail)


def _crowd(deployment: Deployment, workload: Workload) -> Crowd:
    url = deployment.leader.get("/healthz").url
    name = workload.subscriptions[0].key.partition("/")[2]
    dashboard = ["status", "decisions/recent", "queues", "map", "subscriptions?limit=15", f"subscriptions/{name}"]
    costly = [f"subscriptions?limit={MAX_PAGE_ITEMS}", "subscriptions?phase=Unschedulable", "clusters?limit=1000"]
    questions = [f"explain/{name}", f"history?subscription={name}", "drains"]
    return Crowd(
        host=url.host,
        port=url.port or 80,
        readers=READERS,
        paths=["/metrics", *(f"{API_PREFIX}/{path}" for path in dashboard + costly + dashboard + questions)],
        stream_path=f"{API_PREFIX}/decisions",
        prompt_streams=PROMPT_STREAMS,
        slow_streams=SLOW_STREAMS,
        stalled_streams=STALLED_STREAMS,
        posters=POSTERS,
        post_paths=[f"{API_PREFIX}/what-if", f"{API_PREFIX}/events"],
        body=_body_at_the_limit(arrivals(MAX_BODY_BYTES // 400, "what-if")),
    )


def _body_at_the_limit(records: Sequence[Record]) -> bytes:
    body, end = bytearray(b'{"events":['), b"]}"
    for _, value in records:
        if len(body) + len(value) + len(end) <= MAX_BODY_BYTES:
            body += value + b","
    return (bytes(body[:-1]) + end).ljust(MAX_BODY_BYTES)


def _peak_bytes(deployment: Deployment, done: Event) -> float:
    peak = metric(deployment.leader, RESIDENT)
    while not done.wait(SAMPLE_SECONDS):
        peak = max(peak, metric(deployment.leader, RESIDENT))
    return peak


def _check_served(tally: Tally) -> None:
    """Decisions would also be quick beside an API that served nobody."""
    if len(tally.read_seconds) < 2 or not tally.prompt_bytes or not tally.posts_by_status:
        raise Failure("the API left all readers, all streams or all posts without an answer")
    if tally.prompt_streams_ended:
        raise Failure(f"{tally.prompt_streams_ended} streams were ended although their readers kept up")
    if tally.reads_by_status[500] or tally.posts_by_status[500]:
        raise Failure("the API failed on a request")


def _served(tally: Tally, seconds: float) -> str:
    return (
        f"{len(tally.read_seconds) / seconds:,.0f} reads/s, median {percentile(50, [tally.read_seconds]):.2g} s "
        f"and p99 {percentile(99, [tally.read_seconds]):.2g} s; reads: {_statuses(tally.reads_by_status)}; "
        f"posts: {_statuses(tally.posts_by_status)}; {tally.prompt_bytes / PROMPT_STREAMS / MIB:,.0f} MiB to a stream"
    )


def _statuses(count_by_status: Counter[int]) -> str:
    return ", ".join(f"{count:,} x {status or 'lost'}" for status, count in sorted(count_by_status.items())) or "none"
