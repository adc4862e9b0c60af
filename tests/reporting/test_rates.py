from collections import Counter

import pytest
from scipy import stats

import idtrail
from support.records import every_taxon, ident, observation
from support.workspaces import configure, rows

CANUS, FUSCUS, HERRING = "Larus canus", "Larus fuscus", "Larus argentatus"
EVERYWHERE = "region = 'all' and year = 'all' and experience = 'all'"


@pytest.fixture
def counted(import_records, workspace):
    def corrected(number, reported, actual, **more):
        return observation(number, ident(reported), *(ident(actual, n) for n in (2, 3, 4)), community=actual, **more)

    configure(workspace, "[regions.park]\nplace = 7\n")
    return import_records(
        every_taxon(),
        *(observation(n, ident(CANUS), ident(CANUS, 2), community=CANUS) for n in range(1, 7)),
        observation(7, ident("Larus vetus"), ident(CANUS, 2), community=CANUS, place_ids=[8]),
        corrected(8, CANUS, FUSCUS),
        corrected(9, CANUS, FUSCUS, captive=True),
        corrected(10, "Larus", FUSCUS),
        observation(11, ident(CANUS), ident(FUSCUS, 2)),
        observation(12, ident(CANUS), ident(HERRING, 2), day=400),
        observation(13, ident(CANUS)),
    )


def test_a_reported_name_has_its_fates_with_denominators_intervals_and_the_bound(counted):
    found = idtrail.query(f"from rates_by_report where reported_name = ? and {EVERYWHERE}", counted, [CANUS])
    assert found.select(
        "actual_name", "outcome", "records", "resolved", "disputed", "renamed", "unreviewed"
    ).rows() == [
        (CANUS, "confirmed", 7, 8, 0, 1, 1),
        (FUSCUS, "corrected", 1, 8, 1, 0, 1),
        (HERRING, "corrected", 0, 8, 1, 0, 1),
    ]
    assert found["share_with_disputed"].to_list() == [0.7, 0.2, 0.1]
    assert found.select("wrong_share", "wrong_share_with_disputed").unique().rows() == [(1 / 8, 0.3)]
    for records, lower, upper in found.select("records", "lower", "upper").rows():
        assert (lower, upper) == pytest.approx(stats.binomtest(records, 8).proportion_ci(method="wilson"), abs=1e-6)


def test_an_actual_name_has_its_reports_and_a_refinement_is_no_error(counted):
    sql = (
        f"select reported_name, outcome, share, wrong_share from rates_by_truth where actual_name = ? and {EVERYWHERE}"
    )
    assert rows(counted, sql, FUSCUS) == [("Larus", "refined", 0.5, 0.5), (CANUS, "corrected", 0.5, 0.5)]


def test_rates_are_split_by_region_year_and_experience_with_no_study(counted):
    sql = "select region, year, experience, sum(records + disputed) from rates_by_report group by all"
    totals = {key[:3]: key[3] for key in rows(counted, sql)}
    assert totals["all", "all", "all"] == 11
    assert totals["park", "all", "all"] == 10
    assert (totals["all", "2024", "all"], totals["all", "2025", "all"]) == (10, 1)
    assert (totals["all", "all", "1-10"], totals["all", "all", "11-100"]) == (9, 2)


def test_a_worlds_rates_are_a_plain_count_of_its_records(fitted_original):
    records = rows(
        fitted_original,
        """select reported_name, accepted_name from verifications join record_regions using (record_id)
        where outcome in ('confirmed', 'refined', 'corrected') and region = 'NO' and is_captive is not true
            and 'complex' not in (reported_rank, accepted_rank) and accepted_name is not null""",
    )
    found = rows(
        fitted_original,
        """select reported_name, actual_name, records from rates_by_truth
        where region = 'NO' and year = 'all' and experience = 'all' and records > 0
            and not contains(reported_name || actual_name, 'complex')""",
    )
    assert {(reported, actual): count for reported, actual, count in found} == Counter(records)
