-- The sensitive list may have grown since the fit. So a site is shown only if it still has a record that is not on it,
-- and for a state only if such records still account for its detections.
with public_records as (
    select study, region, site, season, state, count(*) as records
    from visit_records
    semi join (from verifications where not is_sensitive) using (record_id)
    group by all
)

select occupancy_sites.*
from occupancy_sites
semi join public_records using (study, region, site, season)
left join public_records as own using (study, region, site, season, state)
where state not in (from sensitive_names) and greatest(detections, is_certain::integer) <= coalesce(own.records, 0)
