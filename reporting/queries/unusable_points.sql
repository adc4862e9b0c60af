-- Fitted records whose point is missing, or too uncertain for a covariate.
select study, region, reported_label as label, count(*) as records
from study_records
where left_out is null
    and (study, region) in (select study, region from study_records semi join covariates using (record_id))
    and record_id not in (select record_id from covariates group by record_id having bool_and(is_usable))
group by all
order by all
