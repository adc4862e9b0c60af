-- The regions that each study record lies in. `in_outline` is filled in by the caller, since it needs geometry.
with members as (
    select distinct record_id, observation_id, country_code from study_members
),

placed as (
    select members.*, place_ids from members left join db.observations using (observation_id)
)

select region, record_id
from placed
cross join regions
where not is_drawn and (list_contains(place_ids, place_id) or country_code = country)
union
-- A place's outline stands in for it only where iNaturalist has not said which places a record is in.
select region, record_id
from in_outline
join regions using (region)
join placed using (record_id)
where is_drawn or place_ids is null
