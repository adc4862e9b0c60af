-- From what was read to the records that there are.
select
    (select coalesce(sum(rows_read), 0)::bigint from sources) as rows_read,
    (select count(*) from occurrences) as occurrences,
    (select count(*) from occurrences where not is_present) as absences,
    count(*) filter (dataset_key is not null) as through_gbif,
    count(*) filter (dataset_key is null) as not_through_gbif,
    count(*) as records,
    count(*) filter (is_sensitive) as sensitive,
    count(*) filter (is_obscured) as obscured,
    count(*) filter (licence is null) as reserved,
    count(expert_name) as verdicts
from verifications
