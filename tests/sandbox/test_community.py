from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idtrail.sandbox import World
from idtrail.sandbox.community import community_taxon_id
from idtrail.sandbox.records import Identification, User
from idtrail.sandbox.species import first_taxonomy
from idtrail.sandbox.taxonomy import Taxon

A, S, C, G = "Simularus albus", "Simularus albus borealis", "Simularus marinus", "Simularus"
TAXONOMY = first_taxonomy()


def vote(number, taxon, **details):
    return Identification(number, User(number, "identifier"), taxon, datetime.now(UTC), **details)


def verdict(world):
    (record,) = world.observations()
    community = record["community_taxon_id"] and world.taxonomy[record["community_taxon_id"]].name
    return community, record["taxon"]["name"], record["quality_grade"]


@pytest.mark.parametrize(
    ("names", "objects", "expected"),
    [
        ([A], False, (None, A, "needs_id")),
        ([A, A], False, (A, A, "research")),
        ([C, A, A], False, (G, G, "needs_id")),
        ([C, A, A, A], False, (A, A, "research")),
        ([G, A], False, (G, A, "needs_id")),
        ([A, A, G], False, (A, A, "research")),
        ([A, A, G], True, (G, G, "needs_id")),
        ([A, S], False, (A, A, "research")),
        ([S, A], False, (A, S, "needs_id")),
    ],
)
def test_votes_decide_as_on_inaturalist(names, objects, expected):
    world = World(observations=0, sites=0)
    observation_id = world.add_observation(reported=names[0])
    for name in names[1:]:
        world.identify(observation_id, name, disagreement=objects)
    assert verdict(world) == expected


def test_an_observer_who_echoes_makes_research_grade_and_keeps_the_first_report():
    world = World(observations=0, sites=0)
    observation_id = world.add_observation(reported=C)
    world.identify(observation_id, A)
    world.identify(observation_id, A, by_observer=True)
    assert verdict(world) == (A, A, "research")
    assert world.truth()["first_report_name"].to_list() == [C]
    history = sorted(world.observations()[0]["identifications"], key=lambda each: each["id"])
    assert [each["category"] for each in history] == ["maverick", "improving", "supporting"]


@pytest.mark.parametrize(("names", "expected"), [([A, A, G], G), ([G, A, A], A)])
def test_an_old_coarse_identification_objects_only_to_earlier_ones(names, expected):
    votes = [vote(number, TAXONOMY.named(name)) for number, name in enumerate(names)]
    assert TAXONOMY[community_taxon_id(votes)].name == expected


@given(st.lists(st.sampled_from(list(TAXONOMY)), min_size=2, max_size=7))
def test_without_objections_the_finest_taxon_above_two_thirds_wins(taxa):
    def wins(candidate):
        support = sum(candidate.contains(taxon) for taxon in taxa)
        against = sum(candidate.conflicts_with(taxon) for taxon in taxa)
        return support >= 2 and 3 * support > 2 * (support + against)

    votes = [vote(number, taxon, disagreement=False) for number, taxon in enumerate(taxa)]
    assert community_taxon_id(votes) == min(filter(wins, TAXONOMY), key=lambda taxon: taxon.rank_level).id


def test_the_rule_reproduces_real_community_taxa(parks):
    agrees = {}
    for records in parks:
        for record in records:
            history = record["identifications"]
            taxa = {each["taxon_id"]: Taxon.from_json(each["taxon"]) for each in history}
            votes = [
                vote(
                    each["id"],
                    taxa[each["taxon_id"]],
                    previous_taxon=taxa.get(each["previous_observation_taxon_id"]),
                    disagreement=each["disagreement"],
                    is_current=each["current"],
                    is_hidden=each["hidden"],
                )
                for each in history
            ]
            if sum(each.is_current for each in votes) >= 2:
                agrees[record["id"]] = community_taxon_id(votes) == record["community_taxon_id"]
    # The few that differ were served before iNaturalist had recomputed them.
    assert len(agrees) > 17_000
    assert len(agrees) - sum(agrees.values()) <= 3
