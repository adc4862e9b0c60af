import random

import pytest

import idtrail
from support.records import OBSERVER, TAXA, every_taxon, ident, lineage, observation, write_lines
from support.workspaces import rows

A, SUB, C, F, GENUS = "Larus argentatus", "Larus argentatus argenteus", "Larus canus", "Larus fuscus", "Larus"
SWAPPED, SPLIT = "Larus vetus", "Larus divisus"

# name: history, community taxon, (reported, accepted, outcome, independent supporters, self-corrected)
CASES = {
    "alone": ([ident(A)], None, (A, None, "unverified", 0, False)),
    "agreed": ([ident(A), ident(A, 2)], A, (A, A, "confirmed", 1, False)),
    "subspecies_is_lifted": ([ident(SUB), ident(A, 2), ident(SUB, 3)], SUB, (A, A, "confirmed", 2, False)),
    "genus_to_species_is_no_error": ([ident(GENUS), ident(A, 2), ident(A, 3)], A, (GENUS, A, "refined", 2, False)),
    "genus_consensus_verifies_no_species": (
        [ident(A), ident(GENUS, 2, disagreement=False)],
        GENUS,
        (A, GENUS, "unverified", 1, False),
    ),
    "objection_at_genus": ([ident(A), ident(GENUS, 2, disagreement=True)], GENUS, (A, GENUS, "disputed", 1, False)),
    "null_disagreement_objects": ([ident(A), ident(GENUS, 2)], GENUS, (A, GENUS, "disputed", 1, False)),
    "outvoted_two_to_one": ([ident(C), ident(A, 2), ident(A, 3)], GENUS, (C, GENUS, "disputed", 2, False)),
    "withdrawn_report_is_still_first_and_an_echo_is_no_supporter": (
        [ident(C, current=False), ident(A, 2), ident(A)],
        A,
        (C, A, "corrected", 1, False),
    ),
    "withdrawn_objection_disputes_nothing": (
        [ident(C), ident(A, 2, current=False)],
        None,
        (C, None, "unverified", 0, False),
    ),
    "slip_fixed_before_anyone_came": (
        [ident(C, current=False), ident(A), ident(A, 2)],
        A,
        (C, A, "corrected", 1, True),
    ),
    "change_of_mind_with_no_verdict": ([ident(C, current=False), ident(A)], None, (C, None, "unverified", 0, True)),
    "uploaded_as_unknown": ([], None, (None, None, "no_report", 0, None)),
    "someone_else_came_first": ([ident(A, 2), ident(A)], A, (None, A, "no_report", 1, None)),
    "hidden_is_ignored": ([ident(C, 2, hidden=True), ident(A), ident(A, 3)], A, (A, A, "confirmed", 1, False)),
    "swap_is_no_error": (
        [ident(SWAPPED, current=False), ident(C, swap=True), ident(C, 2)],
        C,
        (C, C, "confirmed", 1, False),
    ),
    "split_follows_the_generated_identification": (
        [ident(SPLIT, current=False), ident(F, swap=True), ident(F, 2)],
        F,
        (F, F, "confirmed", 1, False),
    ),
    "swap_of_a_later_identification_leaves_the_report": (
        [ident(A, current=False), ident(C, 2), ident(SWAPPED, current=False), ident(C, swap=True)],
        C,
        (A, C, "corrected", 1, False),
    ),
    "withdrawn_on_a_swapped_taxon": (
        [ident(SWAPPED, current=False), ident(C, 2), ident(C, 3)],
        C,
        (C, C, "confirmed", 2, False),
    ),
    "withdrawn_on_a_split_taxon": (
        [ident(SPLIT, current=False), ident(C, 2), ident(C, 3)],
        C,
        (None, C, "undecidable", 2, None),
    ),
    "retired_but_accepted": ([ident(SWAPPED), ident(SWAPPED, 2)], SWAPPED, (SWAPPED, SWAPPED, "confirmed", 1, False)),
    "generated_identification_is_never_a_report": ([ident(C, swap=True)], None, (None, None, "no_report", 0, None)),
    "retired_taxon_disputes_nothing": ([ident(A), ident(SPLIT, 2)], None, (A, None, "unverified", 0, False)),
}
COLUMNS = "reported_name, accepted_name, outcome, independent_supporters, self_corrected"


def link(folder, histories):
    records = [observation(n, *history, community=community) for n, (history, community) in enumerate(histories, 1)]
    idtrail.import_files(write_lines(folder / "records.jsonl", [*records, every_taxon()]), folder)
    return rows(folder, f"select {COLUMNS} from verifications order by observation_id")[:-1]


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    return dict(zip(CASES, link(tmp_path_factory.mktemp("cases"), [case[:2] for case in CASES.values()]), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_written_out_history(linked, name):
    assert linked[name] == CASES[name][2]


def by_the_rule(history, community):
    """The linking rule, read straight off its description."""

    def lift(name):
        return name and (TAXA[name][1] if TAXA[name][2] < 10 else name)

    def is_off(one, other):
        return one not in lineage(other) and other not in lineage(one)

    history = [each | {"name": lift(each["taxon"]["name"])} for each in history if not each.get("hidden")]
    accepted = lift(community)
    others = [each for each in history if each["user"]["id"] != OBSERVER]
    supporters = sum(each["current"] and accepted in lineage(each["name"]) for each in others)
    made = [each for each in history if each["user"]["id"] != OBSERVER or not each["taxon_change"]]
    if not made or made[0]["user"]["id"] != OBSERVER:
        return None, accepted, "no_report", supporters
    own = [each for each in history if each["user"]["id"] == OBSERVER]
    own = own[next(n for n, each in enumerate(own) if not each["taxon_change"]) :]
    while len(own) > 1 and own[1]["taxon_change"]:
        own.pop(0)
    reported = own[0]["name"]
    if reported != accepted and len(TAXA[reported][3] or ()) == 1:
        reported = TAXA[reported][3][0]
    if reported == accepted:
        outcome = "confirmed"
    elif TAXA[reported][3] or (accepted and TAXA[accepted][3]):
        return None, accepted, "undecidable", supporters
    elif reported in lineage(accepted):
        outcome = "refined"
    elif accepted and is_off(reported, accepted):
        outcome = "corrected"
    elif any(
        is_off(each["name"], reported) or (each["name"] in lineage(reported)[:-1] and each["disagreement"] is not False)
        for each in others
        if each["current"] and each["taxon"]["is_active"]
    ):
        outcome = "disputed"
    else:
        outcome = "unverified"
    return reported, accepted, outcome, supporters


def test_random_histories_link_as_the_rule_says(tmp_path):
    draw = random.Random(1)
    names = list(TAXA)

    def history():
        users = [OBSERVER if draw.random() < 0.5 else draw.randint(2, 4) for _ in range(draw.randint(0, 6))]
        return [
            ident(
                draw.choice(names),
                user,
                current=user not in users[n + 1 :] and draw.random() < 0.8,
                swap=draw.random() < 0.15,
                hidden=draw.random() < 0.1,
                disagreement=draw.choice([True, False, None]),
            )
            for n, user in enumerate(users)
        ]

    histories = [(history(), draw.choice([None, None, None, *names])) for _ in range(3000)]
    expected = [by_the_rule(*each) for each in histories]
    assert len({outcome for _, _, outcome, _ in expected}) == 7
    assert [row[:4] for row in link(tmp_path, histories)] == expected


def test_a_deleted_first_report_stays_first_and_says_so(import_records):
    first = observation(1, ident(C, current=False), ident(A, 2), ident(A), community=A)
    later = first | {"updated_at": "2024-02-01T00:00:00Z", "identifications": first["identifications"][:-1]}
    import_records(later)
    workspace = import_records(first)
    assert rows(workspace, "select reported_name, outcome, report_was_deleted from verifications") == [
        (C, "corrected", True)
    ]
    assert rows(workspace, "select identification_id from identifications where is_deleted") == [(100,)]


def test_a_record_without_place_date_or_taxon_is_kept(import_records):
    workspace = import_records(observation(1, location=None, observed_on=None))
    assert rows(workspace, "select record_id, outcome, latitude, observed_on from verifications") == [
        ("inat:1", "no_report", None, None)
    ]


def test_shown_and_community_taxa_stay_apart(import_records):
    record = observation(1, ident(GENUS), ident(A, 2), community=GENUS)
    workspace = import_records(record | {"taxon": record["identifications"][0]["taxon"]})
    assert rows(workspace, "select shown_name, accepted_name, accepted_rank, outcome from verifications") == [
        (A, GENUS, "genus", "confirmed")
    ]


def test_an_obscured_point_gets_an_honest_uncertainty(import_records):
    workspace = import_records(observation(1, obscured=True, public_positional_accuracy=None, positional_accuracy=17))
    [(metres,)] = rows(workspace, "select coordinate_uncertainty_m from verifications")
    assert 24_000 < metres < 26_000
