-- Observations with more than one stored version. Most have one, and skip the work of choosing.
select observation_id from stored_observations group by observation_id having count(*) > 1
