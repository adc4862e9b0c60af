-- Each region that was refitted since a time, beside the fit that was published then.
with good as (
    from fits where problem is null and analysis = 'misclassification'
),

earlier as (
    select study, region, arg_max(error_rate, fitted_at) as rate_before, arg_max(records, fitted_at) as records_before
    from good
    where fitted_at < $since
    group by all
),

reasons as (
    select study, region, list(reason order by fitted_at desc)[:3] as reasons from good where fitted_at >= $since group by all
)

select
    study, region, rate_before, error_rate, error_rate_lower, error_rate_upper, records_before, records, reasons,
    rate_before not between error_rate_lower and error_rate_upper as has_moved
from good
join reasons using (study, region)
left join earlier using (study, region)
where is_published
order by has_moved desc nulls last, study, region
