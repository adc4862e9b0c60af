-- One row a record, whichever sources it came through. iNaturalist is fresher than GBIF, and goes first.
with sourced as (
    select
        coalesce(g.record_id, 'inat:' || o.observation_id) as record_id,
        coalesce(o.observation_id, g.observation_id) as observation_id,
        g.gbif_id,
        g.dataset_key,
        coalesce(o.observer, name_owners.observer, g.observer) as observer,
        coalesce(o.has_history, false) as has_history,
        o.created_at as uploaded_at,
        -- An export may lack the point, or not say that it is obscured.
        case
            when o.is_obscured then true
            when g.is_obscured and (o.is_obscured is null or o.updated_at is null) then false
            else coalesce(o.has_history, false) or o.latitude is not null
        end as has_own_point,
        coalesce(o.observed_on, if(g.date_precision = 'day', g.event_start, null)) as observed_on,
        coalesce(year(o.observed_on), if(year(g.event_start) = year(g.event_end), year(g.event_start), null))::integer as year,
        coalesce(o.observed_on, g.event_start) as earliest_date,
        -- Ids rise with upload. Records without one are ordered by date, and those of one day count as simultaneous.
        coalesce(o.observation_id, g.observation_id, g.event_start - date '2500-01-01') as turn,
        if(has_own_point, o.latitude, g.latitude) as latitude,
        if(has_own_point, o.longitude, g.longitude) as longitude,
        if(has_own_point, o.coordinate_uncertainty_m, g.coordinate_uncertainty_m) as coordinate_uncertainty_m,
        if(has_own_point, o.is_obscured, g.is_obscured) as is_obscured,
        -- GBIF's country is out of date once the record has moved farther than obscuring moves it.
        coalesce(
            o.country_code,
            if(abs(o.latitude - g.latitude) > 0.25 or abs(o.longitude - g.longitude) > 0.25, null, g.country_code)
        ) as country_code,
        o.is_captive,
        coalesce(o.quality_grade, if(g.observation_id is not null, 'research', null)) as quality_grade,
        if(o.observation_id is null, g.licence, o.licence) as licence,
        if(o.has_history, o.taxon_id, coalesce(o.taxon_id, g.inaturalist_taxon_id)) as shown_taxon_id,
        g.gbif_name
    from db.observations as o
    full join (from db.occurrences where is_present) as g on g.observation_id = o.observation_id
    left join name_owners on name_owners.name_observer = g.observer
),

-- A centre's own report outlives the record upstream.
deleted as (
    select observation_id from gone anti join imported_reports using (observation_id) where reason = 'deleted'
)

select * exclude (has_own_point) from sourced anti join deleted using (observation_id)
union all by name
select record_id, observation_id, gbif_id, false as has_history
from imported_reports
anti join (select record_id from db.occurrences where is_present) using (record_id)
anti join db.observations using (observation_id)
