"""What a person waits for at 100,000 subscriptions: the dashboard, and a what-if."""

import json
import time
from collections.abc import Iterator
from functools import partial
from statistics import median

import httpx
from playwright.sync_api import sync_playwright

from benchmarks.figure import FLAT, Figure
from benchmarks.lab import Lab
from benchmarks.rig.stalls import MAX_STALL_MILLIS, longest_stall
from benchmarks.workloads.mixed import arrivals, mixed
from chaos.waiting import PATIENCE_SECONDS, Failure
from infra.chromium import FLAGS, find_chromium
from infra.instance import Instance
from subsched.model.api import API_PREFIX

MAX_SECONDS = 2
CHANGED_SUBSCRIPTIONS = 10
# By view: what it has once all of it is shown.
SHOWN = {
    "overview": ["#verdict .badge", "#room td", "#map-summary:not(:empty)", "#scheduled li", "#decisions li"],
    "subscriptions": ["#subscriptions td"],
    "clusters": ["#clusters td"],
    "teams": ["#teams td"],
    "moves": ["#drains > *", "#steps > *"],
    "history": ["#history td"],
}


def dashboard(lab: Lab) -> Iterator[Figure]:
    """the dashboard's first view in Chromium with an empty cache, and how long its routes hold the loop"""
    leader, path = lab.placed.leader, find_chromium()
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=FLAGS) as browser:

        def seconds_to_show(view: str) -> float:
            with browser.new_page() as page:
                started = time.perf_counter()
                page.goto(f"{leader.url}/#view={view}", wait_until="commit")
                page.wait_for_function("all => all.every(one => document.querySelector(one))", arg=SHOWN[view])
                return time.perf_counter() - started

        seconds = {view: median(seconds_to_show(view) for _ in range(lab.rounds)) for view in SHOWN}
    others = ", ".join(f"{view} {each:.2f} s" for view, each in seconds.items() if view != "overview")
    yield Figure("the dashboard's first view", seconds["overview"], "s", "under", MAX_SECONDS, others)

    cluster = lab.workload.fleet[0].key.partition("/")[2]
    filters = ["why=true&waiting=true", "search=99", "selector=app=web", f"cluster={cluster}", "stranded=true"]
    routes = ["overview", "map", "drains", "quotas?sort=-waiting", "clusters?sort=-load&limit=5000", "nodes"]
    paths = [f"{API_PREFIX}/{route}" for route in routes + [f"subscriptions?{each}" for each in filters]]
    with httpx.Client(base_url=leader.url, timeout=PATIENCE_SECONDS, trust_env=False) as http:
        found = {path: longest_stall(leader, partial(_seconds_to_get, http, path)) for path in ["/metrics", *paths]}
    worst, slowest = (max(found, key=lambda path: found[path][at]) for at in (0, 1))
    detail = f"by {worst}; the slowest answer: {found[slowest][1]:.2f} s, of {slowest}"
    yield Figure("loop blocked: listings", 1000 * found[worst][0], "ms", "at most", MAX_STALL_MILLIS, detail)


def what_if(lab: Lab) -> Iterator[Figure]:
    """a live what-if of ten new subscriptions, at 100,000 and at a tenth of that"""
    large = lab.placed.leader
    stall, seconds = longest_stall(large, partial(_seconds_to_try, large, lab.rounds))
    yield Figure("what-if, a small change", seconds, "s", "under", MAX_SECONDS, f"{CHANGED_SUBSCRIPTIONS} new")
    yield Figure("loop blocked: what-if", 1000 * stall, "ms", "at most", MAX_STALL_MILLIS, "")
    with lab.deployment() as small:
        small.fill(mixed(max(1, len(lab.workload.subscriptions) // 10)))
        at_a_tenth = _seconds_to_try(small.leader, lab.rounds)
    detail = f"{seconds:.2f} s, and {at_a_tenth:.2f} s at a tenth"
    yield Figure("what-if, ten times the subscriptions", seconds / at_a_tenth, "x the time", "at most", FLAT, detail)


def _seconds_to_get(http: httpx.Client, path: str) -> float:
    answer = http.get(path)
    if not answer.is_success:
        raise Failure(f"{path} gave {answer.text}")
    return answer.elapsed.total_seconds()


def _seconds_to_try(leader: Instance, rounds: int) -> float:
    records, seconds = arrivals(CHANGED_SUBSCRIPTIONS, "what-if"), []
    body = {"events": [json.loads(record.value) for record in records]}
    with httpx.Client(base_url=leader.url, timeout=PATIENCE_SECONDS, trust_env=False) as http:
        for _ in range(rounds):
            answer = http.post(f"{API_PREFIX}/what-if", json=body)
            named = {f"{one['kind']}/{one['subscription']}" for one in answer.json().get("differences", ())}
            if not named.issuperset(record.key for record in records):
                raise Failure(f"the what-if did not decide on the new subscriptions: {answer.text[:200]}")
            seconds.append(answer.elapsed.total_seconds())
    return median(seconds)
