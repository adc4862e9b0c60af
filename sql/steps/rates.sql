-- Each pair's share, among the records with its reported name and among those with its actual name.
with pairs as (
    select
        region, year, experience, reported_name, actual_name,
        if(outcome = 'disputed', 'corrected', outcome) as kind,
        coalesce(sum(records) filter (outcome != 'disputed'), 0)::bigint as count,
        coalesce(sum(records) filter (outcome = 'disputed'), 0)::bigint as disputed,
        sum(renamed)::bigint as renamed
    from pair_counts
    where outcome != 'unverified'
    group by all
),

totals as (
    select
        *,
        (sum(count) over alike)::bigint as resolved,
        (sum(disputed) over alike)::bigint as all_disputed,
        (sum(count * (kind = 'corrected')::integer) over alike)::bigint as wrong
    from pairs, (values (true), (false)) as directions (is_by_report)
    where is_by_report or actual_name is not null
    window alike as (partition by is_by_report, region, year, experience, if(is_by_report, reported_name, actual_name))
)

select
    is_by_report, region, year, experience, reported_name, actual_name,
    kind as outcome,
    count as records,
    resolved,
    count / nullif(resolved, 0) as share,
    wilson(count, resolved, -1) as lower,
    wilson(count, resolved, 1) as upper,
    disputed,
    all_disputed,
    (count + disputed) / (resolved + all_disputed) as share_with_disputed,
    wrong / nullif(resolved, 0) as wrong_share,
    wilson(wrong, resolved, -1) as wrong_lower,
    wilson(wrong, resolved, 1) as wrong_upper,
    (wrong + all_disputed) / (resolved + all_disputed) as wrong_share_with_disputed,
    renamed,
    -- A pull brings another name's records only where someone took them for one of a study's states.
    -- So does a table that says `other`.
    if(is_by_report, reported_name, actual_name) is distinct from 'other' and (
        not exists (from stored_listings) or if(is_by_report, reported_name, actual_name) in (
            select name from study_taxa join taxonomy using (taxon_id) where is_inside and name is not null
        )
    ) as is_representative
from totals
