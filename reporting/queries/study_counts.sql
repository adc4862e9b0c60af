-- Each study's records, by whether they are fitted and by what became of their label.
select
    study, region, left_out, reported_label as label, verified_state as state,
    outcome = 'disputed' and verified_state is null as is_disputed,
    count(*) as records
from study_records
group by all
