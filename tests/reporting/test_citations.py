"""Citations. The records are simulated, but for those of the test that takes `real_data`."""

import json
import shutil

import polars as pl
import pytest

import idtrail
from idtrail.sandbox import World, serve
from idtrail.sandbox.occurrences import DATASET_TITLES
from support.records import INATURALIST, gbif_text, occurrence, write_dwca, write_zip
from support.workspaces import command, configure, countries, refresh, rows, settings_for, value

SURVEY = "0a1b2c3d-0000-4000-8000-000000000001"
TITLES = "select dataset_key, title from datasets"


def through_gbif(workspace, regions):
    """Counted from the records that these regions' fits were given."""
    fits = rows(workspace, "select fit_id from fits where is_published and list_contains(?, region)", regions)
    files = [workspace / "fits" / fit_id / "records.parquet" for (fit_id,) in fits]
    used = [each for file in files for each in pl.read_parquet(file.read_bytes())["record_id"]]
    return value(workspace, "select count(*) from occurrences where list_contains(?, record_id)", used)


def test_a_regions_citation_counts_what_its_fit_borrowed_and_names_its_seed(fitted_original, tmp_path):
    result = command("-w", fitted_original, "cite", "--region", "NO", "--out", tmp_path)
    assert result.output.startswith("Simulated records")
    everywhere = through_gbif(fitted_original, ["NO", "DK", "FI"])
    assert (tmp_path / "datasets.csv").read_text().splitlines() == [f"{INATURALIST},{everywhere}"]
    own = "select records from fit_datasets where region = 'NO' and dataset_key is not null"
    assert value(fitted_original, own) == through_gbif(fitted_original, ["NO"]) < everywhere
    [(fit_id, records)] = rows(
        fitted_original, "select fit_id, records + borrowed_records from fits where region = 'NO'"
    )
    assert idtrail.cite(fitted_original, region="NO").datasets["records"].sum() == records
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert [(fit["fit_id"], fit["model"]["seed"]) for fit in manifest["fits"]] == [(fit_id, 0)]
    assert manifest["versions"]["pymc"]


def test_a_studys_citation_counts_a_record_once_however_many_fits_borrowed_it(fitted_original):
    citation = idtrail.cite(fitted_original, study=value(fitted_original, "select distinct study from fits"))
    everywhere = through_gbif(fitted_original, ["NO", "DK", "FI"])
    assert citation.gbif_datasets.rows() == [(INATURALIST, DATASET_TITLES[INATURALIST], everywhere)]


@pytest.mark.extended
def test_a_model_that_does_not_borrow_cites_its_own_records(fitted):
    settings = (fitted / "idtrail.toml").read_text(encoding="utf-8")
    idtrail.refit(configure(fitted, settings.replace('covariates = ["rain"]', 'model = "constant"')))
    study = value(fitted, "select distinct study from fits")
    for region, regions in (("NO", ["NO"]), (None, ["NO", "DK", "FI"])):
        cited = idtrail.cite(fitted, study=study, region=region).gbif_datasets
        assert cited["records"].item() == through_gbif(fitted, regions)


@pytest.mark.parametrize("is_unpacked", [False, True])
def test_a_download_gives_its_titles_and_a_damaged_one_costs_only_itself(workspace, tmp_path, is_unpacked):
    eml = "<eml><dataset><title xml:lang='nb'>Måker &amp;\n <![CDATA[<script>]]></title><project><title>No</title>"
    path = write_zip(
        tmp_path / "download.zip",
        {
            "a/occurrence.txt": gbif_text([occurrence(1), occurrence(2, datasetKey=SURVEY), occurrence(3)]),
            f"a/dataset/{INATURALIST}.xml": eml,
            f"a/dataset/{SURVEY}.xml": b"<eml><dataset>\xff<<title>",
        },
    )
    if is_unpacked:
        shutil.unpack_archive(path, path := tmp_path / "unpacked")
    idtrail.import_files(path, workspace)
    assert command("-w", workspace, "cite", "--out", tmp_path).exit_code == 0
    assert (tmp_path / "citation.txt").read_text(encoding="utf-8").splitlines()[-2:] == [
        f"Måker & <script> (https://www.gbif.org/dataset/{INATURALIST}): 2 records.",
        f"GBIF dataset (https://www.gbif.org/dataset/{SURVEY}): 1 record.",
    ]
    if is_unpacked:
        assert ">Måker &amp; &lt;script&gt;</a>" in idtrail.report(workspace).read_text(encoding="utf-8")


@pytest.mark.extended
def test_every_dataset_of_a_real_download_gets_its_title(real_data, workspace):
    downloads = [real_data / "gbif" / "downloads" / "0000066-140928181241064.zip", *real_data.glob("gulls/*.zip")]
    idtrail.import_files(downloads, workspace)
    titles = dict(rows(workspace, TITLES))
    assert titles[INATURALIST] == "iNaturalist Research-grade Observations"
    assert len(titles) > 10
    assert all(titles.values())


@pytest.mark.extended
def test_a_pull_asks_the_registry_once_and_does_without_it_when_it_is_down(workspace, tmp_path):
    def asked():
        services.requests.clear()
        refresh(workspace)
        return [request.path.split("/")[-1] for request in services.requests if "/dataset/" in request.path]

    world = World(seed=2, observations=200, sites=4, visits=2)
    with serve(world) as services:
        group = f'target_group = "{world.target_group}"'
        configure(workspace, settings_for(services, world.species, countries("NO"), study=group, gbif="attempts = 2"))
        unregistered = [occurrence(1, datasetKey=SURVEY), occurrence(2, datasetKey="../occurrence/search")]
        idtrail.import_files(write_dwca(tmp_path / "download.zip", unregistered), workspace)
        services.faults.inject("503", times=2, path="/dataset/")
        assert len(asked()) == 2
        assert not any(dict(rows(workspace, TITLES)).values())
        assert sorted(asked()) == sorted([*DATASET_TITLES, SURVEY])
        assert dict(rows(workspace, TITLES)) == DATASET_TITLES | {SURVEY: None, "../occurrence/search": None}
        assert asked() == []


def test_the_manifest_gives_away_no_folder_login_or_token(workspace, tmp_path):
    rasters = [
        "/home/simulated-person/rain.tif",
        "https://simulated-person:word@files.invalid/t.tif?token=1",
        "a/b.tif",
    ]
    configure(workspace, "".join(f'[covariates.c{n}]\nraster = "{each}"\n' for n, each in enumerate(rasters)))
    idtrail.publish(workspace)
    idtrail.cite(workspace, tmp_path)
    covariates = json.loads((tmp_path / "manifest.json").read_text())["settings"]["covariates"]
    assert [each["raster"] for each in covariates.values()] == ["rain.tif", "https://files.invalid/t.tif", "a/b.tif"]
