"""The dashboard in a real browser."""

import os
import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

from subsched.runtime.memory import MemoryBroker
from subsched.web.tokens import Tokens
from tests.scenario import cordon
from tests.web.world import cluster, running, subscription

pytestmark = pytest.mark.anyio
MARKUP = "<img src=x onerror=alert(1)><b>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
async def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("THE DASHBOARD WAS NOT TESTED: there is no chromium on PATH")
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@asynccontextmanager
async def visiting(browser, world):
    """The page must raise nothing, break no rule of its content security policy, and ask no other server."""
    faults = []
    async with await browser.new_page() as page:
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(world.url) or faults.append(request.url))
        await page.goto(world.url)
        yield page
    assert faults == []


async def test_a_subscription_is_seen_to_wait_is_explained_and_is_placed_when_a_cluster_joins(browser, world):
    await world.apply(cluster("small", cpu=4), subscription("shop/big", cpu=6))

    async with visiting(browser, world) as page:
        await page.locator("#backoff, #unschedulable").get_by_role("link", name="shop/big").click()
        await expect(page.get_by_role("dialog")).to_contain_text("What would fix it")
        await expect(page.get_by_role("dialog").get_by_role("row", name="fleet/small")).to_contain_text("ResourcesFit")
        await page.keyboard.press("Escape")

        await world.apply(cluster("large", cpu=8))
        await expect(page.locator("#scheduled li")).to_contain_text("shop/big")
        await expect(page.locator("#backoff strong")).to_have_text("0")
        await page.mouse.move(0, 0)
        await expect(page.locator("#decisions li").first).to_contain_text("fleet/large")
        await expect(page.get_by_role("dialog")).to_be_hidden()


async def test_markup_in_names_labels_and_messages_stays_text(browser, world):
    name = f"shop/{MARKUP} #?%2F&"
    tainted = cluster(MARKUP, team=MARKUP, taints=[f"{MARKUP}:NoSchedule"])
    await world.apply(tainted, subscription(name))

    async with visiting(browser, world) as page:
        await expect(page.locator("#subscriptions td").last).to_contain_text(MARKUP)
        await expect(page.locator("#decisions a")).to_have_text(name)
        await page.locator("#subscriptions a").click()
        await page.get_by_role("dialog").get_by_role("link", name=f"fleet/{MARKUP}").click()
        await expect(page.get_by_role("dialog")).to_contain_text(f"team={MARKUP}")
        await expect(page.locator("main img, main b, dialog img, dialog b")).to_have_count(0)


async def test_stranded_replicas_do_not_look_healthy_and_a_cordons_reason_stays_text(browser, world):
    await world.apply(cluster("a"), subscription("shop/web"))
    await world.apply(cluster("a", ready=False), cordon("a", reason=MARKUP))

    async with visiting(browser, world) as page:
        await expect(page.locator("#subscriptions .badge")).to_have_text("Stranded")
        await page.locator("#subscriptions a").click()
        await expect(page.get_by_role("dialog")).to_contain_text("it fails over from fleet/a in")
        await page.get_by_role("dialog").get_by_role("link", name="fleet/a").click()
        await expect(page.get_by_role("dialog")).to_contain_text(f"cordoned: {MARKUP}")


async def test_a_large_fleet_is_paged_searched_and_mapped(browser, world):
    await world.apply(*(cluster(f"c{number:04}") for number in range(5000)))
    await world.apply(*(subscription(f"team/app-{number:04}") for number in range(2000)))

    async with visiting(browser, world) as page:
        await expect(page.locator("#found")).to_have_text("2,000 found, page 1")
        await page.get_by_role("button", name="Next").click()
        await expect(page.locator("#subscriptions a").first).to_have_text("team/app-0015")
        await page.get_by_role("searchbox").fill("APP-1999")
        await expect(page.locator("#subscriptions a")).to_have_text(["team/app-1999"])

        await expect(page.locator("#map-summary")).to_have_text("5,000 clusters, 0 not ready")
        for key in ("ArrowRight", "ArrowRight", "Enter"):
            await page.locator("#map").press(key)
        await expect(page.get_by_role("dialog", name="fleet/c0001")).to_contain_text("Allocatable")
        assert await page.locator("*").count() < 1000


async def test_the_dashboard_asks_for_a_token_and_works_with_the_read_only_one(browser):
    tokens = Tokens({"SUBSCHED_TOKEN": "writer", "SUBSCHED_READ_ONLY_TOKEN": "s3cret"})
    async with running(token="writer", tokens=tokens) as world, visiting(browser, world) as page:
        await world.apply(cluster("a"), subscription("shop/web"))

        await page.get_by_label("Token").fill("wrong")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("status")).to_have_text("That token was refused.")
        await page.get_by_label("Token").fill("s3cret")
        await page.keyboard.press("Enter")

        await expect(page.locator("#subscriptions a")).to_have_text("shop/web")
        assert "s3cret" not in page.url


async def test_a_standbys_dashboard_names_the_leader_and_shows_the_placements(browser):
    broker = MemoryBroker()
    async with running(broker) as leader, running(broker, role="standby") as standby:
        await leader.apply(cluster("a"), subscription("shop/web"))

        async with visiting(browser, standby) as page:
            await expect(page.get_by_role("status")).to_contain_text(leader.url)
            await expect(page.locator("#subscriptions")).to_contain_text("fleet/a")
