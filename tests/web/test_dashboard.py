"""The dashboard in a real browser. The tests share one, and each has a page and a service of its own."""

import os
import re
import signal
from contextlib import asynccontextmanager

import anyio
import pytest
from playwright.async_api import async_playwright, expect

from infra import Unobtainable
from infra.chromium import FLAGS, find_chromium
from subsched.runtime.memory import MemoryBroker
from subsched.web.tokens import Tokens
from tests import scenario
from tests.end_to_end.deployment import Deployment, send
from tests.scenario import cordon, node, quota, replicated, task
from tests.web.world import cluster, running, subscription

pytestmark = pytest.mark.anyio
MARKUP = "<img src=x onerror=alert(1)><b>"
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True}
VIEWS = ("overview", "subscriptions", "clusters", "teams", "moves", "history")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
async def browser():
    try:
        path = find_chromium()
    except Unobtainable as error:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"THE DASHBOARD WAS NOT TESTED: {error} (try `python -m infra browser`)")
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=path, args=FLAGS)


@asynccontextmanager
async def visiting(browser, world, fragment="", *, clock_stands=False, **options):
    """The page must raise nothing, break no rule of its content security policy, and ask no other server."""
    faults = []
    async with await browser.new_page(reduced_motion="reduce", **options) as page:
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(world.url) or faults.append(request.url))
        if clock_stands:
            await page.clock.install(time=0)
            await page.clock.pause_at(86_400)
        await page.goto(f"{world.url}/{fragment}")
        yield page
    assert faults == []


def notice(page):
    return page.locator("body > .notice")


def column(within, heading):
    return within.locator(f'td[data-label="{heading}"]:visible')


def named(page, name, role="link"):
    return page.get_by_role(role, name=name, exact=True)


async def test_a_subscription_is_seen_to_wait_is_explained_and_is_placed_when_a_cluster_joins(browser, world):
    await world.apply(cluster("small", cpu=4), subscription("shop/big", cpu=6))

    async with visiting(browser, world) as page:
        await expect(page.locator("#health li")).to_have_text(["1 subscription is waiting"])
        await expect(column(page.locator("#room"), "Waiting").first).to_have_text("6 Short")
        await page.locator("#backoff, #unschedulable").get_by_role("link", name="shop/big").click()
        await expect(page.get_by_role("dialog")).to_contain_text("What would fix it")
        await expect(page.get_by_role("dialog").get_by_role("row", name="fleet/small")).to_contain_text("ResourcesFit")
        await page.keyboard.press("Escape")
        await page.mouse.move(0, 0)

        await world.apply(cluster("large", cpu=8))
        await expect(page.locator("#scheduled li")).to_contain_text("shop/big")
        await expect(page.locator("#decisions li").first).to_contain_text("fleet/large")
        await expect(page.locator("#verdict")).to_have_text("Healthy")
        await expect(page.get_by_role("dialog")).to_be_hidden()


@pytest.mark.parametrize("is_stopped", [False, True], ids=["paused", "stopped"])
async def test_a_silent_service_is_told_within_five_seconds_and_the_page_recovers(browser, world, is_stopped):
    await world.apply(cluster("a"), subscription("shop/web"))
    held = []

    async def cut_off(route):
        await route.abort() if is_stopped else held.append(route)

    async with visiting(browser, world, "#view=subscriptions", clock_stands=True) as page:
        await expect(column(page, "Subscription")).to_have_text(["shop/web"])
        await expect(page.locator("#role")).to_have_text("leader")
        await page.route("**/api/**", cut_off)
        await page.clock.run_for(5000)
        await expect(notice(page)).to_have_text(re.compile("The service does not answer.* What you see is [45] s old."))

        await world.apply(subscription("shop/new"))
        await page.unroute("**/api/**")  # which lets the held requests go
        await page.clock.resume()
        await expect(column(page, "Subscription")).to_have_text(["shop/new", "shop/web"])
        await expect(notice(page)).to_have_text("")


async def test_what_is_on_a_cluster_that_is_not_ready_shows_as_stranded_everywhere(browser, world):
    await world.apply(cluster("a"), subscription("shop/web", 2))

    async with visiting(browser, world) as page:
        await expect(page.locator("#decisions .badge")).to_have_text("Scheduled")
        await world.apply(cluster("a", ready=False))
        await expect(page.locator("#decisions .badge")).to_have_text("Stranded")
        await expect(page.locator("#scheduled")).to_have_text(re.compile(r"2 replicas stranded1\s*$"))
        await expect(page.locator("#verdict")).to_have_text("Degraded")

        await named(page, "2 replicas are stranded").click()
        await expect(column(page, "State")).to_have_text(["Stranded"])
        await named(page, "shop/web").click()
        await expect(page.get_by_role("dialog")).to_contain_text("it fails over from fleet/a in")
        await expect(column(page, "Verdict")).to_have_text(["Stranded"])


async def test_a_cluster_that_has_shrunk_shows_its_true_load_and_is_marked(browser, world):
    await world.apply(cluster("a", 8), subscription("shop/web", 6))
    await world.apply(cluster("a", 4))

    async with visiting(browser, world) as page:
        await expect(page.locator("#map-summary")).to_contain_text("1 cluster")
        await page.locator("#map").press("ArrowRight")
        await expect(page.locator("#map-caption")).to_have_text("fleet/a: 150%, overcommitted")
        await named(page, "1 cluster is overcommitted").click()
        await expect(column(page, "Load").locator(".gauge.over")).to_have_text("150%")
        await expect(column(page, "State")).to_have_text(["Overcommitted"])


async def test_an_empty_service_says_what_to_do_next(browser, world):
    async with visiting(browser, world) as page:
        await expect(page.locator("main h2:visible")).to_have_text(
            ["This fleet has no clusters and no subscriptions yet"]
        )
        await expect(page.locator("code").last).to_have_text(f"subsched apply -f examples/fleet --server {world.url}/")

        await world.apply(cluster("a"), subscription("shop/web"))
        await expect(page.locator("#verdict")).to_be_visible()
        await expect(page.locator("#first-steps")).to_be_hidden()


@pytest.mark.parametrize("by_touch", [False, True], ids=["hover", "tap"])
async def test_the_live_list_says_that_it_is_paused_and_how_many_are_new(browser, world, by_touch):
    await world.apply(cluster("a"), subscription("shop/web"))

    async with visiting(browser, world, has_touch=by_touch) as page:
        badge = page.locator("#decisions .badge")
        await (badge.tap() if by_touch else badge.hover())
        await expect(page.locator("#paused")).to_have_text("Paused 0 new")
        await world.apply(subscription("shop/one"), subscription("shop/two"))
        await expect(page.locator("#paused")).to_have_text("Paused 2 new")
        await expect(page.locator("#decisions li")).to_have_count(1)

        await (page.get_by_label("Pause").tap() if by_touch else page.mouse.move(0, 0))
        await expect(page.locator("#decisions li")).to_have_count(3)
        await expect(page.locator("#paused")).to_be_empty()


async def test_the_address_holds_the_whole_view_and_each_step_back_changes_it(browser, world):
    await world.apply(cluster("a", 99), subscription("lab/x"), *(subscription(f"shop/app-{n:02}") for n in range(25)))

    async with visiting(browser, world, "#view=subscriptions") as page:
        caption, dialog = page.locator("#subscriptions footer .quiet"), page.get_by_role("dialog")
        await page.get_by_role("searchbox").fill("app-1")
        await expect(caption).to_have_text("10 found, page 1")
        await page.get_by_role("searchbox").fill("app")
        await expect(caption).to_have_text("25 found, page 1")
        await named(page, "Next").click()
        await named(page, "shop/app-24").click()
        await expect(dialog).to_be_visible()

        await page.reload()
        await expect(dialog).to_contain_text("it holds all that it asks for")
        await named(page, "Close", "button").click()
        await expect(caption).to_have_text("25 found, page 2")

        steps = [(1, "25 found, page 2", "app"), (0, "25 found, page 2", "app"), (0, "25 found, page 1", "app")]
        for dialogs, text, search in [*steps, (0, "26 found, page 1", "")]:
            await page.go_back()
            await expect(dialog).to_have_count(dialogs)
            await expect(caption).to_have_text(text)
            await expect(page.locator("#subscription-filters [name=search]")).to_have_value(search)


async def test_the_focus_stays_while_rows_come_and_change_places_and_there_is_a_skip_link(browser, world):
    await world.apply(cluster("a", used=3), cluster("b", used=2), cluster("c", used=1))

    async with visiting(browser, world, "#sort=-load&view=clusters") as page:
        await page.keyboard.press("Tab")
        await expect(named(page, "Skip to the content")).to_be_focused()
        await page.keyboard.press("Enter")
        await page.keyboard.press("Tab")
        await expect(page.get_by_role("searchbox")).to_be_focused()

        await named(page, "fleet/c").focus()
        await world.apply(cluster("a", used=0), cluster("c", used=3), cluster("d", used=4))
        await expect(column(page, "Cluster")).to_have_text(["fleet/d", "fleet/c", "fleet/b", "fleet/a"])
        await expect(named(page, "fleet/c")).to_be_focused()
        await world.apply(scenario.deleted(cluster("c")))
        await expect(page.locator("#clusters")).to_be_focused()


async def test_every_cluster_of_a_wide_subscription_can_be_reached(browser, world):
    await world.apply(*(cluster(f"c{number:03}") for number in range(110)), replicated(1))

    async with visiting(browser, world, "#kind=Subscription&name=shop%2Fweb") as page:
        dialog, seen = page.get_by_role("dialog"), []
        for caption in ("1 to 50 of 110", "51 to 100 of 110", "101 to 110 of 110"):
            if seen:
                await named(dialog, "Next").click()
            await expect(dialog.locator("footer")).to_contain_text(caption)
            seen += await column(dialog, "Cluster").all_text_contents()

        assert sorted(seen) == [f"fleet/c{number:03}" for number in range(110)]
        await expect(named(dialog, "Next")).to_be_disabled()
        await expect(named(dialog, "Next")).to_be_focused()


async def test_the_dashboard_asks_for_a_token_works_with_the_read_only_one_and_opens_openapi(browser):
    tokens = Tokens({"SUBSCHED_TOKEN": "writer", "SUBSCHED_READ_ONLY_TOKEN": "s3cret"})
    async with running(token="writer", tokens=tokens) as world, visiting(browser, world, "#view=subscriptions") as page:
        await world.apply(cluster("a"), subscription("shop/web"))

        await page.get_by_label("Token").fill("wrong")
        await page.keyboard.press("Enter")
        await expect(notice(page)).to_have_text("That token was refused.")
        await page.get_by_label("Token").fill("s3cret")
        await page.keyboard.press("Enter")
        await expect(column(page, "Subscription")).to_have_text(["shop/web"])
        assert "s3cret" not in page.url

        await named(page, "OpenAPI").click()
        await expect(page.locator("body")).to_contain_text('"openapi":"3.1.0"')


async def test_a_large_fleet_is_mapped_paged_filtered_and_searched_with_spaces_trimmed(browser, world):
    await world.apply(*(cluster(f"c{number:04}", zone=str(number % 100)) for number in range(1000)))

    async with visiting(browser, world) as page:
        await expect(page.locator("#map-summary")).to_have_text("1,000 clusters, 0 not ready")
        for key in ("ArrowRight", "ArrowRight", "Enter"):
            await page.locator("#map").press(key)
        await expect(page.get_by_role("dialog", name="fleet/c0001")).to_contain_text("Allocatable")
        await page.keyboard.press("Escape")

        await named(page, "Clusters").click()
        await named(page, "Next").click()
        await expect(column(page, "Cluster").first).to_have_text("fleet/c0020")
        assert await page.locator("*").count() < 1000
        await page.get_by_role("searchbox").fill(" C09 ")
        await expect(page.locator("#clusters footer")).to_contain_text("100 found, page 1")
        await named(page, "Labels", "textbox").fill("zone=7")
        await page.keyboard.press("Enter")
        await expect(column(page, "Cluster")).to_have_text(["fleet/c0907"])
        await named(page, "Labels", "textbox").fill("zone===")
        await page.keyboard.press("Enter")
        await expect(page.locator("#clusters")).to_contain_text("is not like region=us")


async def test_the_table_gives_the_present_reason(browser, world):
    await world.apply(cluster("a", taints=["maintenance:NoSchedule"]), subscription("shop/web"))

    async with visiting(browser, world, "#view=subscriptions") as page:
        await expect(column(page, "Where, or why not")).to_contain_text("maintenance")
        await world.apply(cluster("a", taints=["repair:NoSchedule"]))
        await expect(column(page, "Where, or why not")).to_contain_text("repair")
        assert "maintenance" in (await world.get("subscriptions/shop/web"))["decision"]["message"]


async def test_kinds_shortfalls_times_and_hugepages_read_as_a_person_expects(browser, world):
    def large(cpu):
        return scenario.cluster("a", cpu, more={"hugepages-2Mi": "512Mi"})

    await world.apply(large(5), subscription("shop/web", 4), task("web"))
    await world.apply(subscription("shop/web", 10))

    async with visiting(browser, world, "#view=subscriptions", timezone_id="Asia/Tokyo") as page:
        await expect(column(page, "Subscription")).to_have_text(["shop/web", "Task shop/web"])
        await expect(column(page, "State")).to_have_text(["Partial", "Scheduled"])
        await expect(column(page, "Replicas")).to_have_text(["4 of 10", "1"])
        await named(page, "Task shop/web").click()
        await expect(page.get_by_role("dialog", name="Task shop/web")).to_contain_text(
            re.compile(r"\d+ \w+ \d{4}.{1,4}\d\d:\d\d:\d\d GMT\+9")
        )
        await named(page, "fleet/a").click()
        await expect(column(page, "Allocatable")).to_have_text(["5", "512Mi"])


async def test_teams_drains_what_a_cluster_runs_and_the_history_are_shown(browser, world):
    await world.apply(cluster("a", 9), node("n1", 9), quota(cpu=10), subscription("shop/big", cpu=6))
    await world.apply(subscription("shop/web", 2), subscription("shop/more", cpu=3))
    await world.apply(cluster("b", 2), cordon("a", drain=True, reason="upgrade"))

    async with visiting(browser, world, "#view=teams") as page:
        await expect(page.get_by_role("row", name="shop").get_by_role("cell")).to_have_text(
            ["shop · 1 waiting", "cpu", "8", "\N{EN DASH}", "8", "10", "80%", "3"]
        )
        await named(page, "Moves").click()
        await expect(column(page, "Progress")).to_have_text("0 of 3 replicas moved")
        await expect(column(page.locator("#drains"), "Why")).to_contain_text("it cannot leave fleet/a")
        await expect(column(page.locator("#steps"), "Waits for")).to_contain_text("the old replicas leave in")

        await named(page, "fleet/a").click()
        await expect(column(page.get_by_role("dialog"), "Subscription")).to_have_text(["shop/big", "shop/web"])
        await expect(column(page, "Here")).to_have_text(["1", "2"])
        await expect(column(page, "Node")).to_have_text(["n1"])
        await named(page, "What happened here").click()
        await expect(column(page, "Cause")).to_have_text(["Drain fleet/a", "Created", "Created"])
        await expect(column(page, "Replicas").first).to_have_text("fleet/b 0 → 1")


async def test_on_a_phone_nothing_overflows_and_markup_stays_text(browser, world):
    long = f"{MARKUP}{'x' * 60}"
    name = f"{long}/{MARKUP} #?%2F&"
    await world.apply(cluster(long, team=long), subscription(name))
    await world.apply(cluster(long, team=long, taints=[f"{long}:NoSchedule"]), cordon(long, drain=True, reason=long))
    overflowing = """() => [...document.querySelectorAll("main :is(td, h2, input, li), dialog :is(td, dd, h2, p)")]
        .filter(node => node.getBoundingClientRect().right > innerWidth).length
        + document.documentElement.scrollWidth - innerWidth"""

    async with visiting(browser, world, **PHONE) as page:
        for view in VIEWS:
            await page.locator(f"#{view}-tab").click()
            await expect(page.locator(f"#{view}-view")).to_contain_text(long)
            assert await page.evaluate(overflowing) == 0, view
        for link, text in ((name, "Verdict"), (f"fleet/{long}", f"team={long}")):
            await named(page, link).last.click()
            await expect(page.get_by_role("dialog")).to_contain_text(text)
            assert await page.evaluate(overflowing) == 0, link
        await expect(page.locator("main img, main b, dialog img, dialog b")).to_have_count(0)


async def test_a_standby_that_cannot_ask_its_leader_says_so_and_still_shows_the_placements(browser):
    broker = MemoryBroker()
    async with running(broker, instance="subsched-7d4") as leader, running(broker, role="standby") as standby:
        await leader.apply(cluster("a"), subscription("shop/web"))

        async with visiting(browser, standby) as page:
            await expect(notice(page)).to_contain_text("its leader is subsched-7d4")
            await named(page, "Subscriptions").click()
            await expect(page.locator("#subscriptions")).to_contain_text(re.compile("may be out of date.*fleet/a"))


@pytest.fixture
def on_real_servers(tmp_path, kafka_address, redis_url, fleet_name):
    with Deployment(tmp_path, kafka_address, redis_url, fleet_name) as deployment:
        first, topics = deployment.start(), deployment.topics()
        send(topics, cluster("a"), subscription("shop/web"))
        yield first, deployment.start(), topics


async def test_a_page_on_a_standby_goes_through_a_change_of_leader_on_kafka_and_redis(browser, on_real_servers):
    first, second, topics = on_real_servers

    async with visiting(browser, second) as page:
        await expect(page.locator("#instance")).to_have_text(f"led by {first.url}")
        await expect(page.locator("#verdict")).to_have_text("Healthy")

        first.send_signal(signal.SIGSTOP)
        await expect(notice(page)).to_contain_text("What you see is")
        await expect(page.locator("#role")).to_have_text("leader")
        await anyio.to_thread.run_sync(send, topics, subscription("shop/big", cpu=9), subscription("shop/late"))
        await expect(page.locator("#health li")).to_have_text(["1 subscription is waiting"])
        await expect(notice(page)).to_have_text("")

        await named(page, "History").click()
        await expect(column(page, "Subscription")).to_contain_text(["shop/late", "shop/web"])
