"""Relative links in Markdown files resolve, including their anchors."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    page for directory in (".", "docs", "examples", "models_store") for page in (ROOT / directory).glob("*.md")
)


def read_without_code_blocks(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def find_links(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", read_without_code_blocks(page))


def find_anchors(page):
    """Return the ids that GitHub gives to the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_without_code_blocks(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_valid_link(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in find_anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_resolve(page):
    assert [link for link in find_links(page) if not is_valid_link(page, link)] == []


def test_readme_links_to_every_page():
    linked_paths = {link.partition("#")[0] for link in find_links(ROOT / "README.md")}
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - linked_paths == set()
