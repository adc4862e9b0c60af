"""Fetching and caching photos, which needs no extra."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import idtrail
from idtrail.errors import ServiceError, WorkspaceError
from idtrail.ingest.pulling.budget import BudgetSpentError
from idtrail.ingest.vision import cache as cache_module
from idtrail.ingest.vision import photos as photos_module
from idtrail.ingest.vision.cache import FILE, photo_cache
from idtrail.ingest.vision.photos import fetch_photos, with_addresses
from idtrail.settings import Settings
from idtrail.steps import scoring
from support.photos import HOST, media_requests, photo_study, serving
from support.workspaces import command


@pytest.fixture
def services():
    with serving([], {n: bytes([n]) * 20_000 for n in range(1, 9)}) as (_, served):
        yield served


@pytest.fixture
def cache(tmp_path):
    with photo_cache(tmp_path) as opened:
        yield opened


@pytest.fixture
def fetch(services, cache, tmp_path):
    def run(photo_ids, **media):
        quick = {"mirror": services.media_url, "requests_per_minute": 1e9, "retry_seconds": 0}
        settings = Settings.model_validate({"services": {"media": quick | media}})
        photos = pl.DataFrame(
            [{"photo_id": n, "url": f"{HOST}/photos/{n}/square.png", "licence": "cc0"} for n in photo_ids]
        )
        fetch_photos(with_addresses(photos, settings), cache, settings, tmp_path / "tallies")

    return run


def faults(cache):
    return dict(cache.tried().select("photo_id", "fault").iter_rows())


def test_only_licensed_photos_on_the_configured_hosts_get_an_address():
    elsewhere = "not on a media host"
    cases = {
        (f"{HOST}/photos/5/square.jpeg?1545", "cc-by-nc"): f"{HOST}/photos/5/medium.jpeg",
        ("http://static.inaturalist.org/photos/5/original.", "cc0"): "https://static.inaturalist.org/photos/5/medium.",
        ("https://static.inaturalist.org/photos/5/square.jpg", None): "all rights reserved",
        ("https://photos.invalid/photos/5/square.jpg", "cc0"): elsewhere,
        (f"{HOST}.invalid/photos/5/square.jpg", "cc0"): elsewhere,
        (f"{HOST}@photos.invalid/photos/5/square.jpg", "cc0"): elsewhere,
        (f"{HOST}/photos/5/../../other/square.jpg", "cc0"): elsewhere,
        (f"{HOST}/photos/6/square.jpg", "cc0"): elsewhere,
        (None, "cc0"): elsewhere,
    }
    photos = pl.DataFrame(list(cases), ["url", "licence"], orient="row").with_columns(photo_id=5)

    def found(**settings):
        addressed = with_addresses(photos, Settings.model_validate(settings))
        return addressed.select(pl.coalesce("skipped", pl.col("root") + pl.col("path"))).to_series().to_list()

    assert found() == list(cases.values())
    assert found(scoring={"use_reserved_photos": True})[2] == "https://static.inaturalist.org/photos/5/medium.jpg"
    assert set(found(simulated=True)) == {elsewhere}


def test_a_bad_photo_is_remembered_and_a_passing_fault_is_not(services, cache, fetch, monkeypatch):
    services.photos[2] = bytes(60_000)
    services.faults.inject("cut", path="/photos/3/")
    services.faults.inject("503", path="/photos/4/", times=None)
    fetch([1, 2, 3, 4, 99], max_photo_megabytes=0.05)
    assert faults(cache) == {1: None, 2: "oversized", 3: None, 99: "missing"}
    assert cache.file(3) == services.photos[3]
    assert media_requests(services)[0].path == "/photos/1/medium.png"
    assert not cache.tried()["is_due"].any()
    monkeypatch.setattr(cache_module, "RETRY_DAYS", -1)
    assert cache.tried().filter("is_due")["photo_id"].to_list() == [2, 99]


def test_a_host_that_is_down_or_refuses_everything_is_left_alone(services, cache, fetch):
    with pytest.raises(ServiceError, match="refused 25 photos in a row"):
        fetch(range(100, 200))
    assert len(media_requests(services)) == 25
    services.faults.inject("503", after=1, times=None)
    with pytest.raises(ServiceError, match="could not be reached"):
        fetch(range(1, 9), attempts=2)
    assert len(media_requests(services)) == 25 + 1 + (3 + 1) * 2
    assert {n for n, fault in faults(cache).items() if fault is None} == {1}


@pytest.mark.parametrize(("status", "pause", "requests"), [("503", 3600, 1), ("429", None, 2)])
def test_a_host_that_throttles_is_left_alone_and_no_photo_is_blamed(
    services, cache, fetch, monkeypatch, status, pause, requests
):
    fetch([1])
    # The stand-in's media host sends no Retry-After.
    monkeypatch.setattr("idtrail.ingest.pulling.http._BusyError.asked_seconds", pause)
    services.faults.inject(status, times=None)
    with pytest.raises(ServiceError, match=r"pause of 60 minutes|status 429"):
        fetch(range(2, 9), attempts=2)
    assert (len(media_requests(services)), faults(cache)) == (1 + requests, {1: None})


def test_a_run_of_bad_photos_is_not_blamed_on_a_host_that_answers(services, cache, fetch):
    fetch([1])
    for number in (2, 3, 4):
        services.faults.inject("503", path=f"/photos/{number}/", times=None)
    fetch([2, 3, 4, *range(100, 160), 5], attempts=1)
    assert {n for n, fault in faults(cache).items() if fault != "missing"} == {1, 5}
    assert len(faults(cache)) == 65


def test_bytes_are_held_to_the_hourly_rate_and_to_the_days_allowance_across_runs(cache, fetch, monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(photos_module, "time", clock)
    fetch([1, 2, 3], gigabytes_per_hour=20_000 / 1e9)
    assert clock.now == pytest.approx(2 * 3600)
    with pytest.raises(BudgetSpentError, match="GB of photos are spent"):
        fetch([4, 5, 6, 7], gigabytes_per_day=0.0001)
    assert list(faults(cache)) == [1, 2, 3, 4, 5]


def test_removing_a_photo_leaves_no_trace_of_it(cache, fetch, tmp_path):
    fetch([1, 2])
    cache.add_embeddings("backbone", [(1, np.float16([1, 0])), (2, np.float16([0, 1]))])
    assert cache.mean_embedding("backbone", [1, 2]).tolist() == [0.5, 0.5]
    cache.remove([2])
    kept = (tmp_path / FILE).read_bytes()
    assert (b"\1" * 1000 in kept, b"\2" * 1000 in kept, b"/photos/2/" in kept) == (True, False, False)
    assert cache.embedded("backbone") == {1}


def test_a_damaged_cache_is_named(tmp_path):
    (tmp_path / FILE).write_bytes(b"no database" * 100)
    with pytest.raises(WorkspaceError, match="delete it"), photo_cache(tmp_path):
        pass


def test_without_the_extra_the_step_says_so_once_and_the_command_fails(workspace, services, monkeypatch):
    monkeypatch.setattr(scoring, "EXTRA_MODULES", ["a_module_that_is_not_installed"])
    photo_study(workspace, services, ["Larus canus"])
    off = 'Photo scoring is off: it needs the vision extra (pip install ".[vision]" in a clone).'
    assert idtrail.score(workspace) == scoring.Scored([off], [])
    result = command("-w", workspace, "score")
    assert (result.exit_code, result.output) == (1, f"Error: {off}\n")
