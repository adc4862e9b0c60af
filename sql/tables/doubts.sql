-- Odds from counts alone, for where there is no fit: those of the name, scaled by experience and then by each vote.
with checked as (
    select
        reported_name, experience, actual_name,
        records, records * (outcome in ('corrected', 'disputed'))::integer as wrong
    from pair_counts
    where region = 'all' and year = 'all' and experience != 'all' and outcome != 'unverified'
),

overall as (
    select (coalesce(sum(wrong), 0) + 1) / (coalesce(sum(records), 0) + 20) as rate from checked
),

by_name as (
    select reported_name as present_name, sum(records) as records, sum(wrong) as wrong from checked group by all
),

by_band as (
    select experience, (sum(wrong) + 10) / (sum(records) * any_value(rate) + 10) as factor from checked, overall group by all
),

usual as (
    select reported_name as present_name, arg_max(actual_name, (wrong, actual_name)) as usual_name
    from (select reported_name, actual_name, sum(wrong) as wrong from checked where wrong > 0 group by all)
    group by all
),

named as (
    select
        claims.*,
        full_name(present.name, present.rank) as present_name,
        full_name(dissent.name, dissent.rank) as dissent_name,
        if(has_history, coalesce(supporters, 0), null) as supporters,
        coalesce(dissenters, 0) as dissenters,
        experience_band(prior_observations) as experience,
        -- A record's own outcome is taken out of its name's counts.
        (claims.reported_name = present_name and claims.outcome != 'unverified')::integer as is_counted
    from claims
    join (select record_id, has_history, prior_observations from db.verifications) using (record_id)
    left join stances using (observation_id)
    left join taxonomy as present on present.taxon_id = present_id
    left join taxonomy as dissent on dissent.taxon_id = dissent_id
),

weighed as (
    select
        *,
        (coalesce(wrong, 0) - is_counted * (outcome = 'disputed')::integer + 10 * rate) / (coalesce(records, 0) - is_counted + 10) as prior,
        -- One who proposed the name, and whom the observer then followed, is its author and not its check.
        -- A record that was confirmed without a history had one supporter at least.
        greatest(coalesce(supporters, is_accepted::integer) - (outcome in ('refined', 'corrected'))::integer, 0) as checks,
        -- The `pooled` model's prior has 3% of identifications err, and 8% repeat a wrong report.
        ln(prior / (1 - prior) * coalesce(factor, 1)) + dissenters * ln(0.9 / 0.03) + checks * ln(0.08 / 0.97) as log_odds
    from named
    cross join overall
    left join by_name using (present_name)
    left join by_band using (experience)
    left join usual using (present_name)
)

select
    record_id,
    present_name,
    coalesce(dissent_name, nullif(if(outcome = 'refined', null, reported_name), present_name), usual_name) as alternative_name,
    supporters,
    dissenters,
    (1 / (1 + exp(-log_odds)))::float as probability
from weighed
where present_name is not null
