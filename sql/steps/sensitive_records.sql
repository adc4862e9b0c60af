-- Records that anyone has ever named as a sensitive taxon, in any stored version.
with names as (
    select lower(name) as name from db.sensitive_names
),

own_tables as (
    select 'inat:' || observation_id as record_id, gbif_id from stored_reports
    where lower(reported_name) in (from names) or lower(verified_name) in (from names)
    union all
    select record_id, gbif_id from stored_verdicts where lower(name) in (from names)
)

select 'inat:' || observation_id as record_id from db.identifications semi join sensitive_taxa using (taxon_id)
union
select 'inat:' || observation_id from stored_observations semi join sensitive_taxa using (taxon_id)
union
select record_id from keyed_occurrences
where exists (from names) and (
    lower(species) in (from names) or lower(genus) in (from names) or lower(inaturalist_name) in (from names)
    or lower(published_species) in (from names) or lower(split_part(published_species, ' ', 1)) in (from names)
    or inaturalist_taxon_id in (from sensitive_taxa)
)
union
select coalesce(own_tables.record_id, gbif_ids.record_id, 'gbif:' || gbif_id) from own_tables left join gbif_ids using (gbif_id)
union
-- GBIF's copy may have been obscured since iNaturalist's was imported. Which is the newer cannot be told.
select record_id
from (from db.occurrences where is_obscured)
semi join (from db.observations where not is_obscured and latitude is not null) using (observation_id)
