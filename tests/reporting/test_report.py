import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import sync_playwright

import idtrail
from support.records import ident, observation, taxon
from support.workspaces import configure, value

AWKWARD = "<script>alert('Bærum')</script> =SUM(\"Å\")"


@pytest.fixture
def awkward(import_records, workspace):
    """A study with too few records to fit, in which a region and a species have awkward names."""
    name = json.dumps(AWKWARD)
    study = f'[studies.{name}]\nstates = ["Larus canus"]\nregions = [{name}]\nmin_age_days = 0\n'
    configure(workspace, f"[regions.{name}]\nplace = 7\n{study}")
    odd = taxon("Larus fuscus") | {"name": AWKWARD}
    import_records(observation(1, ident("Larus canus"), ident("Larus fuscus", 2) | {"taxon": odd}))
    idtrail.refit(workspace)
    return workspace


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.fail("Chromium is not installed")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


def opened(browser, path, width):
    """The page, which must ask for nothing and complain of nothing."""
    page, trouble = browser.new_page(viewport={"width": width, "height": 900}), []
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        page.on(event, lambda each: trouble.append(each))
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
    page.goto(path.as_uri(), wait_until="networkidle")
    assert trouble == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


def test_the_page_starts_with_status_and_changes_and_gives_the_fitted_rate(fitted):
    page = idtrail.report(fitted).read_text(encoding="utf-8")
    sections = [
        page.index(f'<section id="{name}">') for name in ("status", "changes", "study-1", "account", "citation")
    ]
    assert sections == sorted(sections)
    assert "Simulated data." in page
    assert "<strong>relative</strong>" in page
    assert f"wrong first reports at {value(fitted, "select error_rate from fits where region = 'NO'"):.1%}" in page
    assert page.count("<img ") == 3 * (4 * 3 + 1)


def test_nothing_has_changed_since_tomorrow(fitted):
    page = idtrail.report(fitted, since=datetime.now(UTC) + timedelta(days=1)).read_text(encoding="utf-8")
    assert "No record has changed." in page
    assert "no estimate has changed" in page


def test_without_a_fit_the_page_has_counts_and_the_queue_and_names_stay_text(awkward):
    page = idtrail.report(awkward).read_text(encoding="utf-8")
    assert "There is no fitted model" in page
    assert "too few records" in page
    assert "One identifier disagrees." in page
    assert "<script" not in page
    assert "&lt;script&gt;alert(&#39;Bærum&#39;)" in page


@pytest.mark.extended
@pytest.mark.parametrize("width", [1280, 360])
def test_chromium_shows_the_page_offline_with_every_map(browser, fitted, width):
    page = opened(browser, idtrail.report(fitted), width)
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 39
    assert min(widths) > 50


@pytest.mark.extended
def test_chromium_shows_awkward_names_as_text(browser, awkward):
    page = opened(browser, idtrail.report(awkward), 360)
    assert page.inner_text("summary h3") == page.inner_text("#records td:nth-child(2) i") == AWKWARD
