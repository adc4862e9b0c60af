-- One row for each observation that has several versions: the newest that has a history, overlaid with
-- whatever a later export without one says.
with later as (
    select newest_bare.*
    from newest_bare
    join newest_full using (observation_id)
    where newest_bare.updated_at > newest_full.updated_at
)

select newest_full.* replace (
    coalesce(later.updated_at, newest_full.updated_at) as updated_at,
    coalesce(later.observed_on, newest_full.observed_on) as observed_on,
    -- An exact point must not outlive the record's obscuring, even if the export lacks the new point.
    if(later.latitude is not null or later.is_obscured, later.latitude, newest_full.latitude) as latitude,
    if(later.latitude is not null or later.is_obscured, later.longitude, newest_full.longitude) as longitude,
    coalesce(later.coordinate_uncertainty_m, newest_full.coordinate_uncertainty_m) as coordinate_uncertainty_m,
    coalesce(later.is_obscured, newest_full.is_obscured) as is_obscured,
    coalesce(later.country_code, newest_full.country_code) as country_code,
    coalesce(later.is_captive, newest_full.is_captive) as is_captive,
    coalesce(later.quality_grade, newest_full.quality_grade) as quality_grade,
    coalesce(later.licence, newest_full.licence) as licence,
    coalesce(later.taxon_id, newest_full.taxon_id) as taxon_id
)
from newest_full
left join later using (observation_id)
union all
select * from newest_bare anti join newest_full using (observation_id)
