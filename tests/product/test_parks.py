"""56,161 real observations, against the linking rule as a separate program applied it."""

import gzip
import json
import shutil
from datetime import UTC, datetime

import polars as pl
import pytest

import idtrail
from idtrail.ingest.pulling.http import Client
from idtrail.sandbox import Recorded, serve
from support.workspaces import command, configure, settings_for, table, twin

COMPARED = ["reported_taxon_id", "accepted_taxon_id", "outcome"]
BISON = 42408


def read(file):
    with gzip.open(file) as lines:
        return [json.loads(line) for line in lines]


@pytest.fixture(scope="module")
def files(real_data):
    return sorted((real_data / "parks" / "observations").iterdir())


@pytest.fixture(scope="module")
def imported(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parks")
    assert command("-w", folder, "import", files[0].parent).exit_code == 0
    return folder


def test_every_difference_is_newer_taxonomy_or_a_deleted_report(imported, real_data):
    expected = pl.read_csv(real_data / "parks" / "expected.csv.gz")
    both = expected.join(table(imported), on="observation_id", how="full", suffix="_ours")
    assert len(both) == len(expected) == 56_161
    differing = both.filter(pl.any_horizontal(pl.col(c).ne_missing(pl.col(f"{c}_ours")) for c in COMPARED))
    # Bison bison was retired on 28 July. Records fetched before then embed it as active.
    is_bison = pl.any_horizontal(pl.col("reported_taxon_id", "accepted_taxon_id") == BISON)
    assert len(differing) <= 30
    assert differing.filter(~is_bison.fill_null(False)).select("observation_id", "report_was_deleted").rows() == [
        (393070314, True)
    ]


def test_reversed_order_and_importing_twice_give_the_same_table(imported, files, tmp_path):
    other = twin(imported, tmp_path / "other")
    idtrail.import_files(files[:40:-1], other)
    idtrail.import_files(files[40::-1], other)
    assert table(other).equals(table(imported))
    # Unpacked, they have other checksums, and so are really read again.
    (tmp_path / "again").mkdir()
    for file in files:
        with gzip.open(file) as packed, (tmp_path / "again" / file.stem).open("wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)
    assert sum(result.rows_kept for result in idtrail.import_files(tmp_path / "again", other)) == 59_055
    assert table(other).equals(table(imported))


def test_pulling_the_same_versions_in_turn_gives_the_same_table(imported, files, tmp_path, monkeypatch):
    # A study finds records by their identifications, and 1,632 of these have none. So the filter is lifted.
    get = Client.get

    def unfiltered(client, path, params, *rest, **options):
        return get(client, path, {k: v for k, v in params.items() if k != "ident_taxon_id"}, *rest, **options)

    monkeypatch.setattr(Client, "get", unfiltered)
    batches = [read(file) for file in sorted(files, key=lambda file: file.name.split("_fetched_")[::-1])]
    earliest = [min(datetime.fromisoformat(record["updated_at"]) for record in batch) for batch in batches]
    recorded = Recorded(place_id=1)
    other = twin(imported, tmp_path / "pulled")
    with serve(recorded) as services:
        configure(other, settings_for(services, ["Populus deltoides"], {"parks": 'place = 1\ncountry = "US"'}))
        for turn, batch in enumerate(batches):
            recorded.update(batch, now=min(earliest[turn + 1 :], default=datetime.now(UTC)))
            result = idtrail.pull(other)
            assert (result.problem, result.regions[0].problem) == (None, None)
    idtrail.publish(other)
    assert table(other).equals(table(imported))
