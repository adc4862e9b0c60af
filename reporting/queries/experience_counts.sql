select
    experience,
    sum(records)::bigint as resolved,
    coalesce(sum(records) filter (outcome = 'corrected'), 0)::bigint as wrong,
    sum(disputed)::bigint as disputed
from rates_by_report
where region = 'all' and year = 'all' and experience != 'all' and is_representative
group by experience
order by try_cast(regexp_extract(experience, '^\d+') as integer) nulls last
