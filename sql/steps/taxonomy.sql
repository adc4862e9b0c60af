-- What linking compares: every taxon, with an id or only a name, with its whole lineage and its species.
with gbif_higher as (
    select lower(name) as key, list_distinct(flatten(list(above))) as higher_names
    from (
        select unnest(names) as name, names[:generate_subscripts(names, 1) - 1] as above
        from (select distinct names from gbif_taxa)
    )
    group by key
),

stand_ins as (
    select
        taxon_id,
        name,
        case
            when regexp_matches(name, '^\S+ [a-z-]{2,} [a-z-]{2,}$') and not regexp_matches(name, ' (complex|group|agg)$') then 5
            when regexp_matches(name, '^\S+ [a-z-]+$') then 10
        end as rank_level,
        if(rank_level = 10, 'species', null) as rank
    from taxon_names
    where taxon_id < 0
),

everything as (
    select taxa.* replace (list_concat(taxa.higher_names, gbif_higher.higher_names) as higher_names)
    from (from known_taxa union all by name from stand_ins) as taxa
    left join gbif_higher on key = lower(taxa.name)
),

-- Higher names join a lineage as ids. Where iNaturalist's own lineage is known, they add only stand-ins.
named_ancestors as (
    select higher.taxon_id, list(distinct taxon_names.taxon_id) as ids
    from (
        select
            taxon_id,
            name,
            lineage is null as is_bare,
            unnest(list_append(higher_names, if(name like '% %', split_part(name, ' ', 1), null))) as higher_name
        from everything
    ) as higher
    join taxon_names on key = lower(higher_name) and key is distinct from lower(higher.name)
    where is_bare or taxon_names.taxon_id < 0
    group by higher.taxon_id
),

-- A bare taxon under a genus whose lineage is known shares that lineage.
inherited as (
    select bare.taxon_id, list_distinct(flatten(list(known_taxa.lineage))) as ids
    from (select taxon_id, unnest(ids) as ancestor_id from named_ancestors) as bare
    join known_taxa on known_taxa.taxon_id = ancestor_id
    where known_taxa.lineage is not null
    group by bare.taxon_id
),

below_species as (
    select list(taxon_id) as ids from known_taxa where rank_level < 10 and taxon_id in (select lineage[-2] from known_taxa)
)

select
    everything.taxon_id,
    everything.name,
    everything.rank,
    everything.rank_level,
    coalesce(everything.is_active, true) as is_active,
    everything.successor_ids,
    everything.lineage[:-2] as ancestor_ids,
    list_concat(coalesce(everything.lineage, [everything.taxon_id]), named_ancestors.ids, inherited.ids) as lineage,
    coalesce(
        case when everything.rank_level < 10 then coalesce(
            [id for id in everything.lineage[:-2] if not list_contains(coalesce(below_species.ids, []), id)][-1],
            binomial.taxon_id
        ) end,
        everything.taxon_id
    ) as lifted_id
from everything
cross join below_species
left join named_ancestors using (taxon_id)
left join inherited using (taxon_id)
left join taxon_names as binomial on binomial.key = lower(regexp_extract(everything.name, '^\S+ [a-z-]{2,}'))
