-- Reports by name, fate and outcome: in each region, year and band of experience, and in `all` of each.
with finest as (
    select region, year, experience, reported_name, actual_name, outcome, count(*) as records, count_if(report_was_renamed) as renamed
    from (
        select *, 'all' as region from judgements where 'all' not in (select region from regions)
        union all by name
        from judgements join db.record_regions using (record_id)
    )
    group by all
)

select
    region,
    coalesce(year, 'all') as year,
    coalesce(experience, 'all') as experience,
    reported_name,
    actual_name,
    outcome,
    sum(records)::bigint as records,
    coalesce(sum(renamed), 0)::bigint as renamed
from finest
group by region, reported_name, actual_name, outcome, cube(finest.year, finest.experience)
