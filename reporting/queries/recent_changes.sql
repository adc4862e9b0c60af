-- Records by what happened to them since a time: in the whole workspace, whose region is null, and in each region.
with recent as (
    select distinct record_id, change from changes where refreshed_at >= $since
)

select null as region, change, count(*) as records from recent group by change
union all
-- How many sensitive records a small region holds would narrow their place down.
select region, change, count(*)
from recent
join record_regions using (record_id)
anti join (select record_id from verifications where is_sensitive) using (record_id)
group by all
order by region nulls first
