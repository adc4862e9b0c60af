-- Every name that has to be resolved, in lower case, with the one taxon it stands for or else a stand-in id.
with stated as (
    select unnest(names) as name from gbif_taxa
    union select unnest(higher_names) from known_taxa
    union select name from known_taxa where lineage is null
    union select unnest([reported_name, verified_name]) from stored_reports
    union select unnest(scores).name from stored_scores
    union select name from stored_verdicts
    union select name from sensitive_list
    union select state from study_states
    union select target_group from site_rules
),

in_play as (
    select lower(name) as key, max(name) as name
    from (
        select unnest([name, split_part(name, ' ', 1), regexp_extract(name, '^\S+ [a-z-]{2,}')]) as name from stated
    )
    where name != ''
    group by key
),

-- A complex or a subgenus shares the name of a species or a genus, and yields to it. True homonyms resolve to nothing.
best as (
    select lower(name) as key, taxon_id
    from known_taxa
    semi join in_play on key = lower(known_taxa.name)
    qualify rank() over (
        partition by lower(name)
        order by is_active desc, coalesce(rank, '') in ('complex', 'subgenus', 'section', 'subsection'), lineage is null
    ) = 1
),

resolved as (
    select key, min(taxon_id) as taxon_id
    from (from best union all select lower(full_name(name, rank)), taxon_id from known_taxa where rank = 'complex')
    group by key
    having count(*) = 1
)

select in_play.key, in_play.name, coalesce(resolved.taxon_id, stand_in_id(in_play.key)) as taxon_id
from in_play
left join resolved using (key)
