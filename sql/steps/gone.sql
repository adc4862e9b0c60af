-- Observations that were deleted upstream, or that every search of ours has stopped listing.
with deleted as (
    select observation_id from newest_deletions where is_deleted
),

unlisted as (
    select observation_id
    from newest_listings
    where observation_id is not null
    group by observation_id
    having not bool_or(is_listed)
),

-- No search finds a record by a report that was deleted, but we know of it.
remembered as (
    select observation_id
    from (
        select *, [i.identification_id for i in identifications if i.identifier = observer][1] as report_id
        from stored_observations
        semi join unlisted using (observation_id)
        where identifications is not null
    )
    group by observation_id
    having min(report_id) is distinct from arg_max_null(report_id, (updated_at, fetched_at))
),

-- What was imported is the user's to keep.
imported as (
    select observation_id from stored_observations where is_imported
    union all select observation_id from stored_occurrences where is_imported
    union all select observation_id from stored_reports
)

select observation_id, 'deleted' as reason from deleted
union all
select observation_id, 'no longer listed'
from unlisted
anti join deleted using (observation_id)
anti join remembered using (observation_id)
anti join imported using (observation_id)
