"""What the manual's prose points to exists: pages, headings, files, commands and options."""

import os
import re

import click
import pytest

from idtrail.cli import main
from support.manual import PAGES, ROOT, prose


def links(page):
    """Each one's file and anchor. Addresses on the web are left out."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield os.path.relpath((ROOT / page).parent / path, ROOT) if path else page, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    broken = [
        (path, anchor)
        for path, anchor in links(page)
        if not (ROOT / path).exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert {page for page in PAGES if page.startswith("docs/")} - {path for path, _ in links("README.md")} == set()


def test_the_source_files_and_benchmarks_that_are_named_exist():
    text = "".join(map(prose, PAGES))
    files = re.findall(r"`(\w+/[\w/]+\.py)`", text)
    files += [f"{name.replace('.', '/')}.py" for name in re.findall(r"-m (benchmarks\.\w+\.[a-z_]+)", text)]
    assert len(files) > 20
    assert [file for file in files if not (ROOT / file).exists()] == []


def test_the_pages_that_the_source_names_exist():
    folders = ("benchmarks", "flows", "idtrail", "ingest", "modeling", "reporting", "sandbox", "sql")
    files = [file for folder in folders for end in ("py", "toml", "html") for file in ROOT.glob(f"{folder}/**/*.{end}")]
    named = {page for file in files for page in re.findall(r"docs/[\w/-]+\.md", file.read_text(encoding="utf-8"))}
    assert named
    assert named - set(PAGES) == set()


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_and_options_in_the_prose_exist(page):
    for line in re.findall(r"`idtrail ([^`]+)`", prose(page)):
        command, words = main, line.split()
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {
            name for each in command.get_params(click.Context(command)) for name in each.opts + each.secondary_opts
        }
        assert {word for word in words if word.startswith("--")} <= known, line
