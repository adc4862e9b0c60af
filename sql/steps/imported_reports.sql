-- For each record, the names that a centre's own table gives it, resolved and lifted to species.
with keyed as (
    select
        coalesce('inat:' || reports.observation_id, gbif_ids.record_id, 'gbif:' || gbif_id) as record_id,
        coalesce(reports.observation_id, gbif_ids.observation_id) as observation_id,
        reports.* exclude (observation_id)
    from stored_reports as reports
    left join gbif_ids using (gbif_id)
),

newest as (
    select distinct on (record_id) *
    from keyed
    order by record_id, updated_at desc, reported_name, verified_name, gbif_id
),

names as (
    select key, lifted_id, renamed_id from taxon_names join lifted_taxa using (taxon_id)
)

select
    record_id,
    observation_id,
    gbif_id,
    if(reported.lifted_id = verified.lifted_id, reported.lifted_id, reported.renamed_id) as reported_id,
    if(reported.lifted_id = verified.lifted_id, verified.lifted_id, verified.renamed_id) as accepted_id
from newest
left join names as reported on reported.key = lower(reported_name)
left join names as verified on verified.key = lower(verified_name)
