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

-- No search finds a record by a report that was deleted, but we know of it. Imports are the user's to keep.
still_wanted as (
    select observation_id
    from stored_observations
    semi join unlisted using (observation_id)
    group by observation_id
    having bool_or(is_imported) or count(distinct [i.identification_id for i in identifications if i.identifier = observer][1]) > 1
)

select observation_id, 'deleted' as reason from deleted
union all
select observation_id, 'no longer listed'
from unlisted
anti join deleted using (observation_id)
anti join still_wanted using (observation_id)
