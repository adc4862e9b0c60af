select
    taxon_id,
    name,
    rank,
    rank_level,
    is_active,
    real_id(lifted_id) as lifted_taxon_id,
    ancestor_ids,
    successor_ids
from taxonomy
where taxon_id > 0
