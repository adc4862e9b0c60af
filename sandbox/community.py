"""How iNaturalist turns identifications into a community taxon, a displayed taxon and a grade.

The rules are those of `app/models/observation.rb` in https://github.com/inaturalist/inaturalist,
without opt-outs and without votes on whether the taxon can be improved.
"""

from collections.abc import Iterable, Sequence

from idtrail.sandbox.records import Identification, Observation
from idtrail.sandbox.taxonomy import SPECIES_LEVEL, Taxon, Taxonomy


def decide(observation: Observation, taxonomy: Taxonomy) -> None:
    """Set the observation's community taxon, displayed taxon and quality grade."""
    community_id = community_taxon_id(observation.identifications)
    observation.community_taxon = None if community_id is None else taxonomy[community_id]
    observation.taxon = _displayed_taxon(observation, taxonomy)
    observation.quality_grade = _quality_grade(observation)


def community_taxon_id(identifications: Iterable[Identification]) -> int | None:
    """The finest taxon with at least two votes and more than two thirds of those cast on it."""
    return _finest_winner(_votes(identifications), least_votes=2)


def categories(observation: Observation) -> dict[int, str]:
    """Each identification's category by its id, judged against today's community taxon."""
    community = observation.community_taxon
    reached: set[int] = set()
    found = {}
    for each in observation.identifications:
        if community is None or community.id in each.taxon.lineage[:-1]:
            found[each.id] = "leading"
        elif each.taxon.conflicts_with(community):
            found[each.id] = "maverick"
        else:
            found[each.id] = "supporting" if each.taxon.id in reached else "improving"
            reached.update(each.taxon.lineage)
    return found


def _votes(identifications: Iterable[Identification]) -> list[Identification]:
    kept = (each for each in identifications if each.is_current and not each.is_hidden)
    return sorted((each for each in kept if each.taxon.is_active), key=lambda each: each.id)


def _finest_winner(votes: Sequence[Identification], least_votes: int) -> int | None:
    if len(votes) < least_votes:
        return None
    lineages = dict.fromkeys(vote.taxon.lineage for vote in votes)
    # Two winners always share a lineage, so the deepest is also the one of lowest rank.
    for depth in range(max(map(len, lineages)), 0, -1):
        for candidate in dict.fromkeys(lineage[:depth] for lineage in lineages if len(lineage) >= depth):
            support = [vote for vote in votes if candidate[-1] in vote.taxon.lineage]
            if len(support) < least_votes:
                continue
            against = sum(_opposes(vote, candidate, support[0], votes) for vote in votes)
            if len(support) > 2 * against:
                return candidate[-1]
    return None


def _opposes(
    vote: Identification,
    candidate: tuple[int, ...],
    first_support: Identification,
    votes: Sequence[Identification],
) -> bool:
    if candidate[-1] in vote.taxon.lineage:
        return False
    if vote.taxon.id not in candidate:
        return True
    if vote.disagreement is None:
        return vote.id > first_support.id
    previous = vote.previous_taxon
    if not vote.disagreement or previous is None or vote.taxon.id not in previous.lineage[:-1]:
        return False
    rejected_branch = previous.lineage[previous.lineage.index(vote.taxon.id) + 1]
    return rejected_branch in candidate and any(previous.contains(other.taxon) for other in votes)


def _displayed_taxon(observation: Observation, taxonomy: Taxonomy) -> Taxon | None:
    votes = _votes(observation.identifications)
    finest_id = _finest_winner(votes, least_votes=1)
    if finest_id is None:
        return None
    finest, community = taxonomy[finest_id], observation.community_taxon
    if community and community.rank_level == SPECIES_LEVEL:
        # A lone subspecies is shown only if it came before the identifications of its species.
        return next((vote.taxon for vote in votes if vote.taxon in (finest, community)), community)
    return finest


def _quality_grade(observation: Observation) -> str:
    if observation.is_captive or not (observation.observed_at and observation.point and observation.photos):
        return "casual"
    community = observation.community_taxon
    if community and community.rank_level <= SPECIES_LEVEL and community is observation.taxon:
        return "research"
    return "needs_id"
