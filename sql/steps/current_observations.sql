-- Each observation that still stands, as it is now.
select *
from (
    select * from stored_observations anti join repeated_observations using (observation_id)
    union all
    select * from merged_observations
)
anti join gone using (observation_id)
