-- GBIF gives only an observer's name. Where all its records that we also hold from iNaturalist are one
-- user's, its other records are that user's too.
select occurrences.observer as name_observer, min(observations.observer) as observer
from db.occurrences
join db.observations using (observation_id)
where occurrences.observer is not null and observations.observer is not null
group by all
having min(observations.observer) = max(observations.observer)
