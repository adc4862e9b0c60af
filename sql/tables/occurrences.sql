with unlisted as (
    select item_id as gbif_id
    from newest_listings
    where scope like 'gbif/%'
    group by item_id
    having not bool_or(is_listed)
),

-- What was imported is the user's to keep.
dropped as (
    select gbif_id from unlisted anti join (from stored_occurrences where is_imported) using (gbif_id)
),

-- GBIF lags, and an imported download is never updated. Neither may show a point that has since been hidden.
hidden_points as (
    select observation_id, latitude as public_latitude, longitude as public_longitude, true as is_hidden
    from latest_observations
    where is_obscured
)

select
    record_id,
    gbif_id,
    dataset_key,
    observation_id,
    pseudonym(observer) as observer,
    event_start,
    event_end,
    date_precision,
    if(is_hidden, public_latitude, latitude) as latitude,
    if(is_hidden, public_longitude, longitude) as longitude,
    honest_uncertainty_m(
        coordinate_uncertainty_m, is_hidden or (is_obscured and observation_id is not null), latitude
    ) as coordinate_uncertainty_m,
    coalesce(is_hidden, is_obscured) as is_obscured,
    country_code,
    is_present,
    basis_of_record,
    licence,
    checklist_key,
    gbif_taxon_key,
    coalesce(species, genus, family, "order", class, phylum, kingdom) as gbif_name,
    gbif_rank,
    kingdom,
    class,
    family,
    inaturalist_taxon_id,
    updated_at as interpreted_at
from (from keyed_occurrences where not is_repeated union all from newest_repeated)
anti join dropped using (gbif_id)
left join hidden_points using (observation_id)
