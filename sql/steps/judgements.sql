-- For each report: what became of it, with an expert's verdict outranking the community. Captive records are left out.
select
    record_id,
    coalesce(year::varchar, 'unknown') as year,
    experience_band(prior_observations) as experience,
    full_name(verifications.reported_name, reported_rank) as reported_name,
    report_was_renamed,
    coalesce(expert_outcome, verifications.outcome) as outcome,
    case
        when coalesce(expert_outcome, verifications.outcome) = 'unverified' then null
        when verifications.outcome = 'disputed' and expert_name is null then full_name(taxonomy.name, taxonomy.rank)
        else coalesce(expert_name, full_name(accepted_name, accepted_rank))
    end as actual_name
from db.verifications
left join (
    -- Where the observer has given up the report, their new name is the likeliest.
    select record_id, if(self_corrected, present_id, dissent_id) as taxon_id
    from claims
    left join stances using (observation_id)
    where outcome = 'disputed'
) using (record_id)
left join taxonomy using (taxon_id)
where verifications.reported_name is not null and is_captive is not true
