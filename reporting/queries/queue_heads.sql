-- The most doubted records that may be shown outside: in the whole workspace, and in each study and region.
with shown as materialized (
    select record_id, probability
    from ranked_doubts
    anti join (select record_id from verifications where is_sensitive) using (record_id)
    where alternative_name is null or alternative_name not in (from sensitive_names)
)

(select null as study, null as region, record_id from shown order by probability desc, md5(record_id) limit $size)
union all
select study, region, unnest(arg_max(record_id, (probability, md5(record_id)), $size))
from shown
join study_records using (record_id)
where region is not null
group by study, region
