-- For each taxon, the species it lies in if it is below species, else itself; and where that has gone if retired.
with lifted as (
    select
        taxonomy.taxon_id,
        taxonomy.is_active,
        species.taxon_id as lifted_id,
        case
            when not taxonomy.is_active and len(taxonomy.successor_ids) = 1 then taxonomy.successor_ids[1]
            when not species.is_active and len(species.successor_ids) = 1 then species.successor_ids[1]
        end as successor_id
    from taxonomy
    join taxonomy as species on species.taxon_id = taxonomy.lifted_id
)

select
    lifted.taxon_id,
    lifted.is_active,
    lifted.lifted_id,
    coalesce(successor.lifted_id, lifted.successor_id, lifted.lifted_id) as renamed_id
from lifted
left join lifted as successor on successor.taxon_id = lifted.successor_id
