-- For each record, the newest verdict of an expert, resolved and lifted to species. An empty one withdraws the rest.
with keyed as (
    select coalesce(gbif_ids.record_id, given.record_id) as record_id, given.* exclude (record_id)
    from stored_verdicts as given
    left join gbif_ids using (gbif_id)
),

newest as (
    select distinct on (record_id) * from keyed order by record_id, updated_at desc, name
)

select record_id, lifted_id as named_id, renamed_id as verdict_id, is_audit, updated_at as given_at, present_name
from newest
join taxon_names on key = lower(newest.name)
join lifted_taxa using (taxon_id)
