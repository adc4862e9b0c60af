import socket
import time

import pytest

import idtrail
from idtrail.errors import ServiceError
from idtrail.ingest.pulling import http, mirror
from support.workspaces import configure, countries, refresh, snapshot, table, twin, value


def walks(services):
    return [
        r
        for r in services.requests
        if r.path == "/v2/observations" and r.params.get("order") == ["asc"] and "id" not in r.params
    ]


@pytest.mark.parametrize("service", ["inaturalist", "gbif"])
@pytest.mark.parametrize("fault", ["429", "502", "cut"])
def test_a_passing_fault_is_never_taken_for_the_last_page(study, services, tmp_path, service, fault):
    refresh(clean := twin(study(), tmp_path / "clean"))
    services.faults.inject(
        fault, times=3, after=1, service=service, path="search" if service == "gbif" else "observations"
    )
    refresh(workspace := study())
    assert any(request.fault == fault and request.service == service for request in services.requests)
    assert table(workspace).equals(table(clean))


def test_requests_are_paced_and_throttling_is_waited_out(study, services, monkeypatch):
    workspace = study()
    settings = (workspace / "idtrail.toml").read_text().replace("requests_per_minute = 1e9\nretry_seconds = 0\n", "")
    configure(workspace, settings)
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    monkeypatch.setattr(http.time, "monotonic", lambda: sum(waits))
    services.faults.retry_after = 31
    services.faults.inject("429", service="gbif")
    services.faults.inject("429", service="inaturalist", after=3)
    result = refresh(workspace)
    assert {31, 10} <= set(waits)
    assert sum(waits) >= 60 / 50 * (result.requests["iNaturalist"] - 1)
    assert max(set(waits) - {31, 10}) == pytest.approx(60 / 50)


def test_a_service_that_asks_for_a_long_pause_is_not_asked_again(study, services):
    services.faults.retry_after = 3600
    services.faults.inject("429", service="gbif")
    with pytest.raises(ServiceError, match="asked for a pause of 60 minutes"):
        idtrail.pull(study())
    assert [request.fault for request in services.requests if request.service == "gbif"] == ["429"]


@pytest.mark.parametrize("service", ["inaturalist", "gbif"])
def test_an_unreachable_service_is_one_error_and_changes_nothing(study, services, world, service):
    refresh(workspace := study())
    world.advance(days=1, events=30)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = f"http://127.0.0.1:{unused.getsockname()[1]}"
        configure(
            workspace, (workspace / "idtrail.toml").read_text().replace(getattr(services, f"{service}_url"), closed)
        )
        before = snapshot(workspace)
        with pytest.raises(ServiceError, match=f"at {closed} could not be reached: the connection failed"):
            idtrail.pull(workspace)
    changed = {name for name, content in snapshot(workspace).items() if before.get(name) != content}
    assert all(name.startswith("store/requests/") for name in changed)
    assert service == "gbif" or not changed


def test_an_interrupted_pull_resumes_and_is_not_fitted_meanwhile(study, services, tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "CHECKPOINT_ROWS", 100)
    refresh(clean := twin(workspace := study(), tmp_path / "clean"))
    services.faults.inject("503", times=None, after=2, service="inaturalist", path="/v2/observations")
    assert "kept answering with status 503" in idtrail.pull(workspace).problem
    assert [(refit.status, refit.detail) for refit in idtrail.refit(workspace)] == [
        ("waiting", "it has not been pulled in full yet")
    ]
    reached = value(workspace, "select max(observation_id) from observations")
    services.faults.clear()
    done = len(walks(services))
    refresh(workspace)
    assert walks(services)[done].params["id_above"] == [str(reached)]
    assert table(workspace).equals(table(clean))


def test_a_walk_that_stops_short_of_its_stated_total_fails(study, services):
    services.faults.inject("empty", times=2, after=2, service="inaturalist", path="/v2/observations")
    [region] = idtrail.pull(workspace := study()).regions
    assert "stopped short" in region.problem
    [region] = refresh(workspace).regions
    assert region.received == region.expected


@pytest.mark.extended
def test_one_budget_covers_all_regions_and_survives_restarts(study, services, tmp_path):
    refresh(clean := twin(study(countries("NO", "DK", "FI")), tmp_path / "clean"))
    workspace = study(countries("NO", "DK", "FI"), inaturalist="requests_per_day = 15")

    def spent():
        return sum(request.service == "inaturalist" for request in services.requests)

    start = spent()
    assert "15 iNaturalist requests are spent" in refresh(workspace).waiting
    assert refresh(workspace).waiting
    assert spent() - start == 15
    assert 0 < len(table(workspace, "observations")) < len(table(clean, "observations"))
    for _ in range(3):
        [today] = (workspace / "store" / "requests").iterdir()
        today.rename(today.with_name("2020-01-01"))
        result = refresh(workspace)
    assert not result.waiting
    assert table(workspace).equals(table(clean))


@pytest.mark.parametrize("service", ["inaturalist", "gbif"])
@pytest.mark.parametrize("fault", ["empty", "shrunk"])
def test_an_empty_or_shrunken_pull_is_held_back(study, services, service, fault):
    refresh(workspace := study())
    before = table(workspace)
    services.faults.inject(
        fault, times=None, service=service, path="observations" if service == "inaturalist" else "search"
    )
    [region] = idtrail.pull(workspace, reconcile=True).regions
    assert "the pull was held back" in region.problem
    assert not idtrail.publish(workspace)
    assert table(workspace).equals(before)


@pytest.mark.parametrize("service", ["inaturalist", "gbif"])
@pytest.mark.parametrize("fault", ["empty", "shrunk"])
def test_an_outage_that_starts_in_mid_pull_removes_nothing(study, services, service, fault):
    refresh(workspace := study())
    path = "tions" if service == "inaturalist" else "search"
    for after in range(1, 8):
        services.faults.clear()
        services.faults.inject(fault, times=None, after=after, service=service, path=path)
        idtrail.pull(workspace, reconcile=True)
    idtrail.publish(workspace)
    assert value(workspace, "select max(refresh) from changes") == 1


@pytest.mark.parametrize("fault", ["empty", "shrunk"])
def test_a_faulty_search_for_withdrawn_reports_loses_no_correction(study, services, fault):
    refresh(workspace := study(countries("NO", "DK", "FI")))
    before = table(workspace)
    services.faults.inject(fault, times=None, path="identifications")
    problems = [region.problem for region in idtrail.pull(workspace).regions]
    idtrail.publish(workspace)
    assert table(workspace).equals(before)
    assert fault == "shrunk" or any("held back" in problem for problem in filter(None, problems))


@pytest.mark.extended
def test_a_reconciliation_larger_than_the_budget_finishes_over_days(study, world):
    refresh(workspace := study(countries("NO", "DK", "FI")))
    sql = "select min(observation_id) from verifications where country_code = 'FI' and not is_obscured"
    record = value(workspace, sql)
    world.obscure(record, silent=True)
    study(countries("NO", "DK", "FI"), inaturalist="requests_per_day = 20", sync="reconcile_days = 0")
    waits = []
    for _ in range(4):
        [today] = (workspace / "store" / "requests").iterdir()
        today.rename(today.with_name("2020-01-01"))
        waits.append(refresh(workspace).waiting)
    assert waits[0]
    assert value(workspace, "select is_obscured from verifications where observation_id = ?", record)


def test_a_real_loss_goes_through_when_accepted(study, world):
    refresh(workspace := study())
    held = table(workspace, "observations")["observation_id"]
    for each in held[::2]:
        world.delete_observation(each)
    assert "held back" in idtrail.pull(workspace).regions[0].problem
    refresh(workspace, accept_shrink=True)
    assert table(workspace, "observations")["observation_id"].equals(held[1::2])
    refresh(workspace)
