-- Those of some names that no stored taxon or record goes by.
with stored as (
    select name from taxa
    union select unnest([gbif_name, kingdom, class, family])
    from (select distinct gbif_name, kingdom, class, family from occurrences)
    union select unnest([reported_name, accepted_name, shown_name, expert_name])
    from (select distinct reported_name, accepted_name, shown_name, expert_name from verifications)
)

select name
from (select unnest($names::varchar[]) as name)
anti join (select unnest([lower(name), lower(split_part(name, ' ', 1))]) as key from stored) on key = lower(name)
order by name
