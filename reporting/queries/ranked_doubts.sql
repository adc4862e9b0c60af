-- The doubts, with a fit's probability in place of the counts' wherever one read the record as it now stands.
with reidentified as (
    select record_id, max(refreshed_at) as changed_at
    from changes
    where change in ('reidentified', 'history_added')
    group by record_id
),

by_fit as (
    select
        record_id,
        1 - any_value(opinions.probability) filter (state = present_name) as unaided,
        -- Without a history the fit saw no vote, though there was one. It weighs as it does in `doubts`.
        if(bool_or(is_accepted and supporters is null), 0.08 / 0.97, 1) as weight,
        unaided * weight / (unaided * weight + 1 - unaided) as probability,
        arg_max(state, opinions.probability) filter (state != present_name) as state
    from (
        select *, false as is_accepted from state_probabilities union all by name select *, true as is_accepted from second_opinions
    ) as opinions
    join doubts using (record_id)
    -- The other models read no votes, and would call a disputed report nearly certain.
    join (select fit_id, fitted_at from fits where model in ('pooled', 'fused')) using (fit_id)
    left join reidentified using (record_id)
    where changed_at is null or changed_at < fitted_at
    group by record_id, fit_id
),

fitted as (
    select record_id, max(probability) as probability, arg_max(state, probability) as state
    from by_fit
    where probability is not null
    group by record_id
)

select
    record_id,
    present_name,
    -- A dissenter's own word says more than `other`.
    if(state is null or (state = 'other' and dissenters > 0), alternative_name, state) as alternative_name,
    coalesce(fitted.probability, doubts.probability) as probability,
    if(fitted.probability is null, 'counts', 'model') as basis,
    supporters,
    dissenters
from doubts
left join fitted using (record_id)
