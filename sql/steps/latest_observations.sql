-- Each observation as it was last seen, whether or not it still stands.
select * from stored_observations anti join repeated_observations using (observation_id)
union all by name
select * from merged_observations
