-- Records that are obscured now and still have an exact version, with the point and places that are public.
-- `point_key` is the observation id or, outside iNaturalist's dataset, the GBIF id made negative.
with points as not materialized (
    select
        observation_id as point_key, false as is_gbif, 'inat:' || observation_id as record_id,
        is_obscured, latitude, longitude, coordinate_uncertainty_m, place_ids, updated_at, fetched_at
    from stored_observations
    union all
    select
        coalesce(observation_id, -gbif_id), true, record_id,
        is_obscured, latitude, longitude, coordinate_uncertainty_m, null, updated_at, fetched_at
    from stored_occurrences
),

obscured as materialized (
    select point_key, latitude, longitude from points where is_obscured
),

-- Some of GBIF's formats give the obscured point without saying that it is.
candidates as materialized (
    select point_key
    from (
        select point_key, is_gbif, latitude, longitude
        from points semi join obscured using (point_key)
        where is_obscured is not true and latitude is not null
    ) as version
    join obscured using (point_key)
    group by point_key, is_gbif, version.latitude, version.longitude
    having not is_gbif or not coalesce(
        bool_or(abs(version.latitude - obscured.latitude) + abs(version.longitude - obscured.longitude) < 2e-5), false
    )
),

-- iNaturalist is fresher than GBIF. A version with no time can obscure a record, and cannot open one.
latest as (
    select distinct on (point_key) *
    from points semi join candidates using (point_key)
    where is_gbif or is_obscured or (not is_obscured and updated_at is not null)
    order by
        point_key, is_gbif, not is_gbif and updated_at is null desc,
        updated_at desc nulls last, fetched_at desc nulls last, is_obscured desc nulls last, latitude, longitude
)

select
    point_key,
    record_id,
    latitude,
    longitude,
    honest_uncertainty_m(coordinate_uncertainty_m, point_key > 0, latitude) as coordinate_uncertainty_m,
    -- An export names no places. Those that regions are made of are kept, so that the record stays in its region.
    coalesce(place_ids, (
        select coalesce(list(place_id), []) from (
            select unnest($region_places::bigint[]) as place_id
            union select try_cast(answer as bigint) from stored_lookups where question like $country_question
        )
    )) as place_ids
from latest
where is_obscured
