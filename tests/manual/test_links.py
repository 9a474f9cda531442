"""Whatever the manual points to exists, and so does whatever points to the manual."""

import re

import pytest

from tests.manual.pages import PAGES, ROOT

README = PAGES[ROOT / "README.md"]


def resolves(link, source):
    path, _, anchor = link.partition("#")
    target = (source.parent / path).resolve() if path else source
    return target.exists() and (not anchor or anchor in PAGES[target].anchors)


@pytest.mark.parametrize("page", PAGES.values(), ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    assert [link for link in page.links if "://" not in link and not resolves(link, page.path)] == []


def test_help_texts_errors_and_deployment_files_name_pages_that_exist():
    sources = [*ROOT.glob("service/**/*.py"), *ROOT.glob("deploy/*"), ROOT / "docker-compose.yml"]
    links = {link for path in sources for link in re.findall(r"\bdocs/\w+\.md(?:#[\w-]+)?", path.read_text())}
    assert links
    assert [link for link in links if not resolves(link, README.path)] == []


def test_the_readme_lists_every_page():
    assert set(PAGES) - {ROOT / link for link in README.links} == {README.path}


def test_the_readme_shows_the_subscription_that_it_plans():
    assert README.blocks[0] == (ROOT / "examples/api.yaml").read_text()
