select rates.* exclude (is_by_report), coalesce(unreviewed, 0) as unreviewed
from rates
left join (
    select region, year, experience, reported_name, records as unreviewed from pair_counts where outcome = 'unverified'
) using (region, year, experience, reported_name)
where is_by_report
order by reported_name, region, year, experience, records desc, actual_name
