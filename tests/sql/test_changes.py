import shutil

from support.records import ident, observation, taxon
from support.workspaces import rows, value

A, C, OLD = "Larus argentatus", "Larus canus", "Larus vetus"


def changes(workspace, refresh):
    return rows(workspace, "select record_id, change from changes where refresh = ? order by all", refresh)


def test_each_refresh_lists_what_it_did_to_each_record(import_records):
    active = taxon(OLD) | {"is_active": True, "current_synonymous_taxon_ids": None}
    before_swap = [ident(OLD, taxon=active), ident(OLD, 2, taxon=active)]
    workspace = import_records(
        *(observation(n, ident(A)) for n in range(1, 7)), observation(7, *before_swap, community=OLD, taxon=active)
    )
    swapped = [ident(OLD, current=False), ident(OLD, 2, current=False), ident(C, swap=True), ident(C, 2, swap=True)]
    import_records(
        observation(1, ident(A), day=1, observed_on="2024-01-01"),
        observation(2, ident(A), ident(C, 2), community="Larus", day=1),
        observation(3, ident(A), day=1, obscured=True, location="60.41,10.57"),
        observation(4, ident(A), day=1, license_code=None),
        observation(5, ident(A), day=1, location="61,11"),
        observation(6, ident(A), day=1, quality_grade="casual", captive=True),
        observation(7, *swapped, community=C, day=1),
        observation(8, ident(A), day=1),
    )
    assert changes(workspace, 1) == [(f"inat:{n}", "new") for n in range(1, 8)]
    assert changes(workspace, 2) == [
        ("inat:2", "reidentified"),
        ("inat:3", "obscured"),
        ("inat:4", "relicensed"),
        ("inat:5", "moved"),
        ("inat:6", "regraded"),
        ("inat:7", "renamed"),
        ("inat:8", "new"),
    ]
    assert value(workspace, "select count(*) from changes where concat(before, after) like '%60.5%'") == 0


def test_losing_the_database_loses_no_change_and_invents_none(import_records):
    workspace = import_records(observation(1, ident(A)))
    shutil.rmtree(workspace / "store" / "database")
    (workspace / "idtrail.duckdb").unlink()
    import_records(observation(1, ident(A), day=1))
    assert rows(workspace, "select refresh, change from changes") == [(1, "new")]
    assert (workspace / "idtrail.duckdb").exists()
