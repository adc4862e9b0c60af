-- Taxa that linking needs and that no stored record embeds.
with needed as (
    select community_taxon_id as taxon_id from stored_observations
    union select ancestor_ids[-1] from stored_taxa where rank_level < 10
    union select unnest(successor_ids) from stored_taxa
)

select taxon_id
from needed
anti join (from stored_taxa where ancestor_ids is not null) using (taxon_id)
where taxon_id is not null
