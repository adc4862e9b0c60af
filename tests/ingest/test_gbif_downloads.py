import logging
import ssl

import pytest
import trustme

import idtrail
from idtrail.errors import SettingsError
from idtrail.sandbox import serve
from support.workspaces import configure, countries, refresh, rows, settings_for, snapshot, table, twin

LARGE = "download_above = 50\n"


@pytest.fixture
def services(world, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").configure_cert(context := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH))
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "authority.pem"))
    with serve(world, tls=context) as served:
        monkeypatch.setenv("GBIF_USER", served.downloads.user)
        monkeypatch.setenv("GBIF_PWD", served.downloads.password)
        yield served


def requested(services):
    return sum(request.method == "POST" for request in services.requests)


@pytest.mark.extended
def test_a_download_gives_what_a_search_does_and_keeps_its_doi(study, world, services, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    group = f'target_group = "{world.target_group}"\nyears = [2021, 2025]'
    refresh(searched := twin(study(study=group), tmp_path / "searched"))
    refresh(workspace := study(study=group, gbif=LARGE))
    assert requested(services) == 2
    assert table(workspace, "occurrences").equals(table(searched, "occurrences"))
    assert rows(workspace, "select count(distinct doi), count(*) from sources where doi like '10.%'") == [(2, 2)]
    for secret in (services.downloads.user, services.downloads.password):
        assert secret not in caplog.text
        assert not any(secret.encode() in content for content in snapshot(workspace).values())

    world.advance(days=3, events=60, region="NO")
    refresh(workspace, reconcile=True)
    refresh(searched, reconcile=True)
    assert table(workspace, "occurrences").equals(table(searched, "occurrences"))


def test_a_pending_download_is_picked_up_by_the_next_pull(study, services):
    workspace = study(gbif=LARGE + "download_wait_minutes = 0")
    waits = [refresh(workspace).regions[0].waiting for _ in range(3)]
    assert ["still preparing" in (wait or "") for wait in waits] == [True, True, False]
    assert requested(services) == 1
    assert len(table(workspace, "occurrences")) > 50


def test_a_failed_download_is_requested_again(study, services):
    services.downloads.outcome = "KILLED"
    workspace = study(gbif=LARGE)
    assert "ended as KILLED" in idtrail.pull(workspace).regions[0].problem
    services.downloads.outcome = "SUCCEEDED"
    refresh(workspace)
    assert requested(services) == 2


def test_a_full_queue_is_waited_for(study, services):
    services.downloads.most_running = 0
    assert "too many downloads" in refresh(study(gbif=LARGE)).regions[0].waiting


@pytest.mark.extended
def test_a_full_queue_that_is_told_as_429_holds_up_nothing_else(study, services):
    services.faults.retry_after = 0
    services.faults.inject("429", times=None, path="download")
    [region] = refresh(study(gbif=LARGE)).regions
    assert "too many downloads" in region.waiting
    assert region.received["iNaturalist"] == region.expected["iNaturalist"] > 0


def test_an_empty_download_is_held_back(study, services):
    services.faults.inject("empty", times=None, path="download")
    assert "held back" in idtrail.pull(study(gbif=LARGE)).regions[0].problem


def test_a_cut_archive_is_fetched_again(study, services):
    services.faults.inject("cut", times=2, path=".zip")
    [region] = refresh(study(gbif=LARGE)).regions
    assert region.received == region.expected


def test_a_wrong_or_missing_login_is_named_without_repeating_it(study, services, monkeypatch):
    monkeypatch.setenv("GBIF_PWD", "simulated-wrong")
    problem = idtrail.pull(study(gbif=LARGE)).regions[0].problem
    assert "refused the login" in problem
    assert services.downloads.user not in problem
    monkeypatch.delenv("GBIF_PWD")
    with pytest.raises(SettingsError, match="Set GBIF_USER and GBIF_PWD"):
        idtrail.pull(study(gbif=LARGE))


def test_the_password_is_never_sent_in_the_clear(workspace, world, services):
    with serve(world) as plain:
        configure(workspace, settings_for(plain, world.species, countries("NO"), gbif=LARGE))
        with pytest.raises(SettingsError, match="must start with https://"):
            idtrail.pull(workspace)
    assert not any("Authorization" in request.headers for request in plain.requests)
