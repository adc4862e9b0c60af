-- What each observer had done by each of their turns to upload. Nothing later than the upload is used.
with turns as materialized (
    -- Only records without an id share a turn, and they share its day too.
    select
        ('0x' || observer)::ubigint as person,
        turn,
        count(*) as uploads,
        min(uploaded_at) as uploaded_at,
        min(coalesce(uploaded_at::date, earliest_date)) as day
    from records
    where observer is not null and turn is not null
    group by all
),

first_turns as (
    select person, min(turn) as first_turn from turns where day is not null group by person, day
),

counted as (
    select
        turns.person,
        turn,
        uploaded_at,
        (sum(uploads) over so_far - uploads)::integer as prior_observations,
        (count(first_turn) over so_far - (first_turn is not null)::integer)::integer as prior_active_days
    from turns
    left join first_turns on first_turns.person = turns.person and first_turn = turn
    window so_far as (partition by turns.person order by turn rows unbounded preceding)
),

contradictions as (
    select
        ('0x' || observer)::ubigint as person,
        contradicted_at,
        count(*) over (partition by observer order by contradicted_at) as corrections
    from opinions
    join db.observations using (observation_id)
    where contradicted_at is not null
)

select
    counted.person,
    turn,
    prior_observations,
    prior_active_days,
    if(uploaded_at is not null, coalesce(corrections, 0), null)::integer as prior_corrections
from counted
asof left join contradictions on contradictions.person = counted.person and counted.uploaded_at > contradicted_at
