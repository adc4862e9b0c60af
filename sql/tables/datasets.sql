-- The registry's title outranks a download's, which has no time.
with titles as (
    select dataset_key, first(title order by fetched_at desc nulls last, title) as title
    from stored_datasets
    where title is not null
    group by dataset_key
)

select dataset_key, title, records
from (select dataset_key, count(*) as records from db.verifications where dataset_key is not null group by all)
left join titles using (dataset_key)
