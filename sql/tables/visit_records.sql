with members as (
    select study, record_id, standing_state, is_certain from study_members semi join site_rules using (study)
    union all
    -- First reported as something else or coarser, it has been named as a state since, and nothing settled rules that out.
    from (
        select shown.study, record_id, shown.label, false
        from linked
        join (from study_taxa semi join site_rules using (study) where is_inside) as shown on shown.taxon_id = shown_id
        left join study_taxa as settled on settled.study = shown.study and settled.taxon_id = coalesce(verdict_id, accepted_id)
        where coalesce(verdict_id, accepted_id) is null or settled.label = 'coarser'
    )
    anti join study_members using (study, record_id)
),

in_group as (
    select study, record_id from db.verifications join target_taxa on name = shown_name
    union
    -- Where no taxon lies in the group, its name is a slip, and the states' own records must not pass for the effort.
    select study, record_id from members semi join (from target_taxa join site_rules using (study) where name != target_group) using (study)
),

not_wild as (
    select distinct record_id, true as is_not_wild from db.occurrences where basis_of_record in ('living_specimen', 'fossil_specimen')
),

judged as (
    select
        *,
        -- A season may run over the new year, and belongs to the year in which it begins.
        (month(observed_on) - first_month + 12) % 12 <= (last_month - first_month + 12) % 12 as is_in_months,
        case
            when first_year is not null and (year between first_year and last_year) is not true then 'outside_years'
            when is_captive or is_not_wild then 'captive'
            when observed_on is null then 'no_day'
            when not is_in_months then 'outside_months'
            when latitude is null or longitude is null then 'no_point'
            when coordinate_uncertainty_m > 1000 * km then 'vague_point'
            when observer is null then 'no_observer'
        end as left_out,
        if(left_out is null, site_at(longitude, latitude, km), null) as site
    from in_group
    join (from db.record_regions join study_regions using (region)) using (study, record_id)
    join db.verifications using (record_id)
    join studies using (study)
    join site_rules using (study)
    left join members using (study, record_id)
    left join not_wild using (record_id)
)

select
    study,
    region,
    record_id,
    left_out,
    site,
    site_longitude(site, km) as site_longitude,
    site_latitude(site, km) as site_latitude,
    if(left_out is null, year(observed_on) - (month(observed_on) < first_month)::integer, null)::integer as season,
    standing_state as state,
    coalesce(is_certain, false) as is_certain
from judged
