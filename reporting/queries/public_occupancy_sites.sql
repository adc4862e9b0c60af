-- The sensitive list may have grown since the fit, so a site is shown only if it still has a record that is not on it.
with public_sites as (
    select distinct study, region, site, season
    from visit_records
    semi join (from verifications where not is_sensitive) using (record_id)
)

from occupancy_sites
semi join public_sites using (study, region, site, season)
where state not in (from sensitive_names)
