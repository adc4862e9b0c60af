-- `in_outline` is filled in by the caller, since it needs geometry.
with named as (
    from regions where not is_drawn
)

select 'inat:' || observation_id as record_id, region
from (select observation_id, unnest(place_ids) as place_id from db.observations where exists (from named))
join named using (place_id)
union
select record_id, region from db.verifications join named on country_code = country
union
-- A place's outline stands in for it only where iNaturalist has not said which places a record is in.
select record_id, region
from in_outline
join regions using (region)
where is_drawn or record_id not in (select 'inat:' || observation_id from db.observations where place_ids is not null)
