-- The taxa on the centre's sensitive list, all that lie in them, and all that they were or became by a taxon change.
with listed as (
    select taxonomy.taxon_id, lifted_id, successor_ids
    from taxonomy
    semi join sensitive_list on lower(taxonomy.name) = lower(sensitive_list.name)
),

-- Records are lifted to species, so a listed subspecies protects its whole species.
roots as (
    select unnest(list_concat([taxon_id, lifted_id], successor_ids)) as root_id from listed
),

inside as (
    select taxon_id from (select taxon_id, unnest(lineage) as root_id from taxonomy) semi join roots using (root_id)
    union
    -- A name that is known without its lineage lies in the name that it starts with.
    select taxon_id from taxonomy semi join sensitive_list on starts_with(lower(taxonomy.name), lower(sensitive_list.name) || ' ')
)

select taxon_id from inside
union
select old.taxon_id
from (select taxon_id, unnest(successor_ids) as successor_id from taxonomy) as old
semi join inside on inside.taxon_id = successor_id
