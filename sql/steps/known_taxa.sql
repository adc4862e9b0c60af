-- One row for each iNaturalist taxon id that we know anything of. `lineage` is null where only a name is known.
with stored as (
    from newest_taxa
),

-- An ancestor that no record embeds has its lineage in its descendants'.
ancestors as (
    select taxon_id, arg_max(lineage, (seen_at, lineage)) as lineage
    from (
        select
            unnest(ancestor_ids) as taxon_id,
            ancestor_ids[:generate_subscripts(ancestor_ids, 1)] as lineage,
            (is_active, coalesce(fetched_at, updated_at, '-infinity')) as seen_at
        from stored
    )
    anti join (from stored where ancestor_ids is not null) using (taxon_id)
    group by taxon_id
),

-- GBIF may have matched the name to a higher taxon, so the name's own shape tells its rank.
through_gbif as (
    select
        inaturalist_taxon_id as taxon_id,
        coalesce(max(inaturalist_name), max(names[-1]) filter (gbif_rank in ('species', 'genus'))) as name,
        max(names) as higher_names,
        case
            when regexp_matches(name, '^\S+ [a-z-]+ [a-z-]{2,}$') or max(gbif_rank) in ('subspecies', 'variety', 'form') then 5
            when regexp_matches(name, '^\S+ [a-z-]+$') then 10
        end as rank_level,
        if(rank_level = 10, 'species', max(gbif_rank)) as rank
    from gbif_taxa
    where inaturalist_taxon_id is not null
    group by inaturalist_taxon_id
),

-- A subspecies names its species.
parents as (
    select ancestor_ids[-1] as taxon_id, max(regexp_extract(name, '^\S+ \S+')) as name
    from stored
    where rank_level < 10 and regexp_matches(name, '^\S+ [a-z-]{2,} [a-z-]+$')
    group by all
)

select
    taxon_id,
    coalesce(stored.name, through_gbif.name, parents.name) as name,
    coalesce(stored.rank, through_gbif.rank, if(parents.name is not null, 'species', null)) as rank,
    coalesce(stored.rank_level, through_gbif.rank_level, if(parents.name is not null, 10, null)) as rank_level,
    coalesce(stored.is_active, true) as is_active,
    coalesce(stored.successor_ids, []) as successor_ids,
    if(stored.ancestor_ids is not null, list_append(stored.ancestor_ids, taxon_id), ancestors.lineage) as lineage,
    list_concat(stored.higher_names, through_gbif.higher_names) as higher_names
from stored
full join ancestors using (taxon_id)
full join through_gbif using (taxon_id)
left join parents using (taxon_id)
