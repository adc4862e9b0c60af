with placed as (
    select study_members.*, region, year between first_year and last_year or first_year is null as is_in_years
    from study_members
    join studies using (study)
    left join (from db.record_regions join study_regions using (region)) using (study, record_id)
),

-- The paper's measure: the observer's records in the study so far, this one included.
turns as (
    select
        study,
        record_id,
        rank() over (partition by study, observer order by turn) as count
    from (
        select distinct study, record_id, observer, turn
        from placed
        where region is not null and is_in_years and observer is not null
    )
),

-- A record's age is its age when the data were current. Time on a shelf gets it no more review.
latest as (
    select max(updated_at) as as_of from db.observations
)

select
    study,
    region,
    record_id,
    case
        when region is null then 'outside_regions'
        when is_in_years is not true then 'outside_years'
        when outcome in ('no_history', 'no_report', 'undecidable') then outcome
        when is_captive then 'captive'
        when not is_expert and epoch(as_of) - epoch(uploaded_at) < 86400 * min_age_days then 'too_young'
    end as left_out,
    reported_label,
    verified_state,
    is_expert,
    outcome,
    self_corrected,
    votes,
    revised_label,
    revised_alone,
    (count - 1)::integer as prior_study_records,
    if(count is not null, least(count, experience_cap), null)::integer as experience
from placed
join studies using (study)
left join turns using (study, record_id)
left join testimony using (study, observation_id)
cross join latest
