-- What an expert is told of each record in `chosen`.
with photos as (
    select record_id, arg_max(state, score) as state, max(score) as score
    from study_scores
    semi join chosen using (record_id)
    where was_trained_on is not true
    group by record_id
)

select
    chosen.*,
    present_name,
    alternative_name,
    probability,
    concat_ws(
        ' ',
        case
            when dissenters = 1 then 'One identifier disagrees.'
            when dissenters > 1 then dissenters || ' identifiers disagree.'
        end,
        case
            when outcome in ('disputed', 'unverified') then if(coalesce(supporters, 0) = 0, 'Nobody supports it.', 'It is not accepted yet.')
            when supporters is null then 'It is accepted, but its support is unknown.'
            else 'It is accepted on ' || if(supporters = 1, 'one supporter.', 'the observer''s word.')
        end,
        if(present_name not in (reported_name, reported_name || ' complex'), 'It was first reported as ' || reported_name || '.', null),
        if(photos.state = alternative_name and photos.score >= 0.5, 'The photo looks more like the alternative.', null),
        if(prior_observations < 10, 'It is among the observer''s first ten records.', null)
    ) as reason,
    supporters,
    basis,
    observed_on,
    observation_id,
    gbif_id,
    is_sensitive
from chosen
join ranked_doubts using (record_id)
join verifications using (record_id)
left join photos using (record_id)
order by probability desc, md5(record_id)
