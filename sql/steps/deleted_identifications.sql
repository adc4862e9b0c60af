-- Identifications that an older version held and the newest lacks, as they were last seen.
with seen as (
    select observation_id, updated_at, fetched_at, unnest(identifications) as identification
    from stored_observations
    semi join repeated_observations using (observation_id)
),

standing as (
    select observation_id, unnest([i.identification_id for i in identifications]) as identification_id
    from merged_observations
)

select distinct on (observation_id, identification_id) observation_id, identification
from (select *, identification.identification_id from seen)
anti join standing using (observation_id, identification_id)
order by observation_id, identification_id, updated_at desc nulls last, fetched_at desc nulls last, identification desc
