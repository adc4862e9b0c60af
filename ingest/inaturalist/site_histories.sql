-- One share of a site export's observations, each with its history and its community taxon.
-- The export lacks the community taxon, so it is worked out by iNaturalist's rule: the finest taxon
-- that two or more identifications support, and that more than two thirds of those with a say support.
with history as (
    select distinct on (identification_id) *
    from identifications
    where observation_id % $shares = $share
),

votes as materialized (
    select observation_id, identification_id, taxon_id, disagreement, previous_taxon_id
    from history
    semi join (from used_taxa where is_active) using (taxon_id)
    where is_current and not is_hidden
    qualify count(*) over (partition by observation_id) >= 2
),

lineages as (
    select taxon_id, list_append(ancestor_ids, taxon_id) as lineage from used_taxa
),

agreement as (
    select observation_id, min(taxon_id) as taxon_id, min(taxon_id) = max(taxon_id) as is_unanimous
    from votes
    group by observation_id
),

contested as materialized (
    select votes.*, lineage
    from votes
    semi join (from agreement where not is_unanimous) using (observation_id)
    join lineages using (taxon_id)
),

candidates as materialized (
    select observation_id, taxon_id, count(*) as support, min(identification_id) as first_support_id
    from (select observation_id, identification_id, unnest(lineage) as taxon_id from contested)
    group by observation_id, taxon_id
),

-- An explicit objection to the previous taxon covers the whole branch that leads to it, as long as
-- somebody still votes for that taxon.
objections as (
    select vote.identification_id, previous.lineage[list_position(previous.lineage, vote.taxon_id) + 1] as branch_id
    from contested as vote
    join lineages as previous on previous.taxon_id = vote.previous_taxon_id
    semi join candidates on candidates.observation_id = vote.observation_id and candidates.taxon_id = vote.previous_taxon_id
    where vote.disagreement
),

scores as (
    select
        candidate.observation_id,
        candidate.taxon_id,
        any_value(len(own.lineage)) as depth,
        any_value(candidate.support) as support,
        count(*) filter (
            where case
                when list_contains(vote.lineage, candidate.taxon_id) then false
                when not list_contains(own.lineage, vote.taxon_id) then true
                when vote.disagreement is null then vote.identification_id > candidate.first_support_id
                else list_contains(own.lineage, objections.branch_id)
            end
        ) as against
    from candidates as candidate
    join lineages as own using (taxon_id)
    join contested as vote using (observation_id)
    left join objections using (identification_id)
    where candidate.support >= 2
    group by candidate.observation_id, candidate.taxon_id
),

community as (
    select observation_id, taxon_id from agreement where is_unanimous
    union all
    select observation_id, arg_max(taxon_id, depth)
    from scores
    where 3 * support > 2 * (support + against)
    group by observation_id
),

histories as (
    select
        observation_id,
        list_sort(list(struct_pack(
            identification_id, identifier, taxon_id, created_at,
            is_current, is_hidden, is_taxon_change, is_from_suggestion, disagreement
        ))) as history
    from history
    group by observation_id
),

albums as (
    select observation_id, list_sort(list(struct_pack(photo_id, url, licence))) as album
    from photos
    where observation_id % $shares = $share
    group by observation_id
)

select
    observations.* replace (
        community.taxon_id as community_taxon_id,
        true as is_community_computed,
        albums.album as photos,
        -- With an identification lost, the next one would pass for the first report.
        if(observation_id in (from damaged), null, coalesce(histories.history, [])) as identifications
    )
from observations
left join community using (observation_id)
left join histories using (observation_id)
left join albums using (observation_id)
where observation_id % $shares = $share
