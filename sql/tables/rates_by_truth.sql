select * exclude (is_by_report)
from rates
where not is_by_report
order by actual_name, region, year, experience, records desc, reported_name
