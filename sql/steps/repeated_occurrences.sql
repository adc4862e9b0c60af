-- GBIF records with more than one stored version. A few publishers give one occurrenceID to many
-- specimens, which differ in both GBIF id and catalogue number. Such a key is shared, and of no use.
with repeated as (
    select record_id from stored_occurrences group by record_id having count(*) > 1
)

select
    record_id,
    coalesce(min(gbif_id) != max(gbif_id) and min(catalog_number) != max(catalog_number), false) as is_shared
from stored_occurrences
semi join repeated using (record_id)
group by record_id
