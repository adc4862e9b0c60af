-- The records that rest on one supporter or none, each with the taxon that it now goes by.
select
    record_id,
    observation_id,
    outcome,
    full_name(reported_name, reported_rank) as reported_name,
    self_corrected,
    outcome in ('confirmed', 'refined', 'corrected') as is_accepted,
    case when is_accepted then accepted_id when self_corrected then coalesce(observer_now_id, reported_id) else reported_id end as present_id
from linked
where reported_id is not null and verdict_id is null and is_captive is not true
    -- Without a history, a correction is taken to have had several people behind it.
    and (not is_accepted or if(has_history, coalesce(independent_supporters, 0) <= 1, outcome = 'confirmed'))
