-- What each record's observer had done by the time of its upload. Nothing later than the upload is used.
with uploads as (
    select
        record_id,
        observer,
        uploaded_at,
        -- Ids rise with upload. Records without one are ordered by date, and those of one day count as simultaneous.
        coalesce(observation_id, earliest_date - date '2500-01-01') as turn,
        coalesce(uploaded_at::date, earliest_date) as day
    from records
    where observer is not null and turn is not null
),

first_turns as (
    select observer, min(turn) as turn from uploads where day is not null group by observer, day
),

active_days as (
    select observer, turn, rank() over (partition by observer order by turn) as days from first_turns
),

contradictions as (
    select observer, contradicted_at, count(*) over (partition by observer order by contradicted_at) as corrections
    from opinions
    join db.observations using (observation_id)
    where contradicted_at is not null
),

counted as (
    select *, rank() over (partition by observer order by turn) - 1 as prior_observations from uploads
)

select
    record_id,
    prior_observations::integer as prior_observations,
    coalesce(days, 0)::integer as prior_active_days,
    if(uploaded_at is not null, coalesce(corrections, 0), null)::integer as prior_corrections
from counted
asof left join active_days on active_days.observer = counted.observer and counted.turn > active_days.turn
asof left join contradictions on contradictions.observer = counted.observer and counted.uploaded_at > contradicted_at
