select reported_name, actual_name, records, resolved, share, lower, upper, disputed, share_with_disputed
from rates_by_report
where region = 'all' and year = 'all' and experience = 'all' and outcome = 'corrected' and actual_name is not null
    and is_representative
order by records + disputed desc, reported_name, actual_name
limit 15
