-- A site export lists every taxon in the world. Keep those that its records use, and their ancestors.
create table used_taxa as
with named as (
    select taxon_id from observations
    union select taxon_id from identifications
    union select previous_taxon_id from identifications
),

used as (
    select distinct unnest(list_append(ancestor_ids, taxon_id)) as taxon_id
    from taxa semi join named using (taxon_id)
),

-- The export names no successors. The identification that a taxon change generated follows the
-- same user's identification of the retired taxon, and so names one.
successors as (
    select retired_id as taxon_id, list(distinct taxon_id order by taxon_id) as successor_ids
    from (
        select
            taxon_id,
            is_taxon_change,
            lag(taxon_id) over (partition by observation_id, identifier order by identification_id) as retired_id
        from identifications
        semi join (from identifications where is_taxon_change) using (observation_id, identifier)
    )
    where is_taxon_change and retired_id != taxon_id
    group by retired_id
)

select
    taxa.*,
    if(is_active, [], coalesce(successor_ids, [])) as successor_ids,
    (select max(updated_at) from observations) as updated_at
from taxa
semi join used using (taxon_id)
left join successors using (taxon_id)
