import random
from datetime import timedelta

import idtrail
from support.records import START, ident, observation, occurrence, write_dwca
from support.workspaces import rows, value

A, C = "Larus argentatus", "Larus canus"
EXPERIENCE = "select observation_id, prior_observations, prior_active_days, prior_corrections from verifications"


def at(day):
    return (START + timedelta(days=day)).isoformat()


def test_experience_uses_only_what_was_visible_at_upload(import_records):
    draw = random.Random(3)
    days = sorted(draw.uniform(0, 40) for _ in range(300))
    facts = [
        (n, draw.randint(1, 8), day, day + draw.expovariate(0.2), draw.random() < 0.3) for n, day in enumerate(days, 1)
    ]
    workspace = import_records(
        *(
            observation(n, ident(C, user), ident(A if is_wrong else C, 99, created_at=at(answered)), user=user, day=day)
            for n, user, day, answered, is_wrong in facts
        )
    )
    expected = []
    for n, user, day, _, _ in facts:
        earlier = [fact for fact in facts if fact[1] == user and fact[0] < n]
        corrected = sum(is_wrong and answered < day for *_, answered, is_wrong in earlier)
        expected.append((n, len(earlier), len({int(fact[2]) for fact in earlier}), corrected))
    assert rows(workspace, f"{EXPERIENCE} order by 1") == expected


def test_a_taxon_change_adds_no_experience_and_no_correction(import_records):
    swapped = [ident("Larus vetus", current=False), ident("Larus vetus", 2, current=False)]
    workspace = import_records(
        observation(1, *swapped, ident(C, swap=True), ident(C, 2, swap=True), community=C),
        observation(2, ident(C, vision=True), day=5),
    )
    assert rows(workspace, f"{EXPERIENCE} where observation_id = 2") == [(2, 1, 1, 0)]
    assert value(workspace, "select report_from_suggestion from verifications where observation_id = 2")


def test_records_without_an_id_are_ordered_by_date(tmp_path, workspace):
    dated = [
        occurrence(n, datasetKey="other", occurrenceID=f"r{n}", eventDate=date)
        for n, date in enumerate(["2021-03-01", "2020-01-01", "2021-03-01", "2022-01-01"], 1)
    ]
    idtrail.import_files(write_dwca(tmp_path / "d.zip", dated), workspace)
    counts = rows(workspace, "select prior_observations, prior_active_days from verifications order by gbif_id")
    assert counts == [(1, 1), (0, 0), (1, 1), (3, 2)]


def test_an_observer_known_by_name_and_by_id_is_one_person(tmp_path, import_records):
    workspace = import_records(observation(5002, ident(C)))
    idtrail.import_files(write_dwca(tmp_path / "d.zip", [occurrence(1), occurrence(2)]), workspace)
    assert rows(workspace, "select count(distinct observer), max(prior_observations) from verifications") == [(1, 1)]
