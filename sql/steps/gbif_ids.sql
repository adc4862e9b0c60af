-- The record behind each GBIF id in a centre's own tables: any id that it has ever had, since GBIF's can change.
select distinct on (gbif_id) gbif_id, record_id, observation_id
from keyed_occurrences
semi join (
    select gbif_id from stored_reports union all select gbif_id from stored_scores union all select gbif_id from stored_verdicts
) using (gbif_id)
order by gbif_id, updated_at desc nulls last, record_id
