-- Observations whose history a pull should fetch. A target group's records are not among them.
with wanted as (
    select observation_id from listed
    union select observation_id from stored_occurrences where is_imported
    union select observation_id from stored_reports
),

held as (
    select
        observation_id,
        max(coalesce(updated_at, '-infinity')) filter (identifications is not null) as history_at,
        max(updated_at) as record_at
    from stored_observations
    group by observation_id
)

select observation_id from wanted anti join held using (observation_id) where observation_id is not null
union
select observation_id from held where history_at is null or history_at < record_at
