-- Each observation that still stands.
select * from latest_observations anti join gone using (observation_id)
