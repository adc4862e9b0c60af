-- Every version of every GBIF record, under its final key.
select stored_occurrences.* replace (if(is_shared, coalesce('gbif:' || gbif_id, record_id), record_id) as record_id),
    is_shared is not null as is_repeated
from stored_occurrences
left join repeated_occurrences using (record_id)
