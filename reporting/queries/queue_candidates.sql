-- The most doubted records that the filters leave, and a random sample of them all.
with within as (
    select name from taxa
    where list_has_any(list_append(ancestor_ids, taxon_id), (select list(taxon_id) from taxa where lower(name) = lower($taxon)))
),

eligible as materialized (
    select record_id, probability
    from ranked_doubts
    where ($region is null or record_id in (select record_id from record_regions where region = $region))
        and ($study is null or record_id in (select record_id from study_records where study = $study and region is not null))
        and (
            $taxon is null
            or present_name in (from within) or alternative_name in (from within)
            or starts_with(lower(present_name) || ' ', lower($taxon) || ' ')
        )
),

audit as (
    select record_id from eligible order by md5(record_id || $seed) limit $audited
),

top as (
    select record_id from eligible anti join audit using (record_id) order by probability desc, md5(record_id) limit $size - $audited
)

select record_id, true as is_audit from audit
union all
select record_id, false from top
