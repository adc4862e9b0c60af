from datetime import UTC, date, datetime

import polars as pl
import pytest

import idtrail
from idtrail.errors import InputError
from idtrail.ingest.licences import licence_codes
from idtrail.sandbox import World
from support.reading import read
from support.records import ident, observation, write_lines
from support.site_export import write_site_export
from support.workspaces import rows, snapshot, table, twin

EXPORT = '''\
id,observed_on,user_id,user_login,updated_at,quality_grade,license,description,latitude,longitude,\
positional_accuracy,private_latitude,coordinates_obscured,place_country_name,scientific_name,taxon_id
1,2024-01-01,1,simulated-login-1,2024-03-01 10:00:00 UTC,research,CC-BY-NC,"two
lines, and a ""quote""",60.41,10.57,5,60.123456,true,Norway,Larus canus,13
2,2024-01-02,1,simulated-login-1,2024-03-01 10:00:00 UTC,needs_id,,,55.5,9.5,5,,false,Denmark,Larus,10
'''


def test_a_website_export_gives_records_without_histories(tmp_path, workspace):
    (tmp_path / "e.csv").write_text(EXPORT)
    idtrail.import_files(tmp_path / "e.csv", workspace)
    assert rows(
        workspace,
        """select outcome, shown_name, accepted_name, country_code, licence, prior_observations,
        coordinate_uncertainty_m > 20000 from verifications order by observation_id""",
    ) == [
        ("no_history", "Larus canus", None, "NO", "cc-by-nc", 0, True),
        ("no_history", "Larus", None, "DK", None, 1, False),
    ]


def test_any_choice_of_columns_will_do(tmp_path, workspace):
    (tmp_path / "e.csv").write_text("url,observed_on\nhttps://www.inaturalist.org/observations/9,13/02/2024\n")
    idtrail.import_files(tmp_path / "e.csv", workspace)
    assert rows(workspace, "select observation_id, observed_on from observations") == [(9, date(2024, 2, 13))]


def test_a_newer_export_obscures_the_point_and_keeps_the_history(tmp_path, import_records):
    workspace = import_records(observation(1, ident("Larus canus")))
    (tmp_path / "e.csv").write_text(EXPORT)
    idtrail.import_files(tmp_path / "e.csv", workspace)
    assert rows(workspace, "select latitude, has_history, updated_at from observations where observation_id = 1") == [
        (60.41, True, datetime(2024, 3, 1, 10, tzinfo=UTC))
    ]


@pytest.mark.parametrize("has_history", [False, True])
@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ("id,updated_at,quality_grade\n2,2025-01-01,casual", ("casual", "cc-by", 55.5, False)),
        ("id,updated_at,quality_grade,license\n2,2025-01-01,casual,", ("casual", None, 55.5, False)),
        ("id,coordinates_obscured\n2,true", ("needs_id", "cc-by", None, True)),
    ],
)
def test_an_export_changes_only_the_columns_that_it_has(
    tmp_path, workspace, import_records, has_history, later, expected
):
    if has_history:
        import_records(observation(2, ident("Larus"), location="55.5,9.5"))
    else:
        (tmp_path / "first.csv").write_text(EXPORT.replace("needs_id,,", "needs_id,CC-BY,"))
        idtrail.import_files(tmp_path / "first.csv", workspace)
    (tmp_path / "later.csv").write_text(later + "\n")
    idtrail.import_files(tmp_path / "later.csv", workspace)
    columns = "quality_grade, licence, latitude, is_obscured, shown_name, year, has_history"
    assert rows(workspace, f"select {columns} from verifications where observation_id = 2") == [
        (*expected, "Larus", 2024, has_history)
    ]


@pytest.fixture(scope="module")
def world():
    world = World(seed=5, observations=1500)
    world.swap_taxon(world.species[0], "Simularus novus")
    return world


def test_a_site_export_links_as_the_api_does(tmp_path, workspace, world):
    """The export has no community taxon, so this also checks our working of it against the world's."""
    records = [r for r in world.observations() if not any(each["hidden"] for each in r["identifications"])]
    idtrail.import_files(write_lines(tmp_path / "api.jsonl", records), workspace)
    [result] = idtrail.import_files(
        write_site_export(tmp_path / "site.zip", records), other := twin(workspace, tmp_path / "o")
    )
    assert result.rows_kept == len(records) + sum(len(record["identifications"]) for record in records)
    columns = ["record_id", "observer", "accepted_taxon_id", "independent_supporters", "prior_observations", "latitude"]
    ours, theirs = table(other), table(workspace)
    assert ours.select(columns).equals(theirs.select(columns))
    # The export names no successors, so a retired taxon that no generated identification follows is undecidable.
    decided = ours["outcome"] != "undecidable"
    assert decided.mean() > 0.98
    assert (
        ours.filter(decided)
        .select("reported_taxon_id", "outcome")
        .equals(theirs.filter(decided).select("reported_taxon_id", "outcome"))
    )
    assert table(other, "photos").drop("url").equals(table(workspace, "photos").drop("url"))


def test_nothing_private_is_stored(tmp_path, workspace, world):
    idtrail.import_files(write_site_export(tmp_path / "site.zip", world.observations()[:50]), workspace)
    (tmp_path / "e.csv").write_text(EXPORT)
    idtrail.import_files([tmp_path / "e.csv", write_lines(tmp_path / "a.json", world.observations()[:50])], workspace)
    stored = "".join(
        pl.read_parquet(content).write_ndjson()
        for name, content in snapshot(workspace).items()
        if name.endswith(".parquet")
    )
    assert "Larus canus" in stored
    for secret in (
        "simulated-login",
        world.observations()[0]["user"]["login"],
        "example.invalid",
        "60.123456",
        "12.345678",
    ):
        assert secret not in stored


def test_a_record_that_loses_an_identification_has_no_history_rather_than_a_wrong_first_report(tmp_path, workspace):
    more = {"previous_observation_taxon_id": None}
    records = [
        observation(n, ident("Larus fuscus", current=flag, **more), ident("Larus canus", **more), photos=[])
        for n, flag in ((1, False), (2, "?"))
    ]
    records[0]["photos"] = [{"id": 1, "url": "", "license_code": None}]
    idtrail.import_files(write_site_export(tmp_path / "site.zip", records), workspace)
    assert rows(workspace, "select reported_name, has_history from verifications order by observation_id") == [
        ("Larus fuscus", True),
        (None, False),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id;coordinates_obscured;positional_accuracy\n1;SANN;5\n2;USANN;1.250", [(True, None), (False, 1250)]),
        ("id,geoprivacy,taxon_geoprivacy,positional_accuracy\n1,,obscured,5\n2,,,5", [(True, None), (None, 5)]),
        ("id,geoprivacy,positional_accuracy\n1,,5", [(None, None)]),
        ("id,coordinates_obscured,positional_accuracy\n1,perhaps,5\n2,false,5", [(False, 5)]),
    ],
)
def test_a_point_is_taken_for_exact_only_if_the_export_says_so(tmp_path, text, expected):
    (tmp_path / "e.csv").write_text(text)
    assert read(tmp_path / "e.csv")[0]["observations"]["is_obscured", "coordinate_uncertainty_m"].rows() == expected


def test_only_a_known_licence_counts_as_one():
    spellings = {
        "http://en.wikipedia.org/wiki/Copyright": None,
        "All rights reserved": None,
        "UNSUPPORTED": None,
        "http://en.wikipedia.org/wiki/Public_domain": "pd",
        "http://creativecommons.org/publicdomain/zero/1.0/": "cc0",
        "CC_BY_NC_4_0": "cc-by-nc",
    }
    assert licence_codes(pl.Series(list(spellings))).to_list() == list(spellings.values())


def test_a_site_export_without_its_taxa_is_refused(tmp_path, workspace, world):
    with pytest.raises(InputError, match=r"taxa\.csv is missing"):
        idtrail.import_files(
            write_site_export(tmp_path / "site.zip", world.observations()[:5], without="taxa"), workspace
        )
