-- The records reported or accepted as a state of a study, and those shown as one that have no usable report.
-- An expert's verdict stands in for what the community accepted.
with candidates as (
    select
        studies.study,
        linked.* exclude (reported_name),
        coalesce(reported.label, 'other') as reported_label,
        -- An accepted taxon above the states verifies nothing.
        case
            when coalesce(expert_outcome, outcome) not in ('confirmed', 'refined', 'corrected') then null
            when accepted.is_inside then accepted.label
            when accepted.label is null then 'other'
        end as verified_state,
        -- What has been settled, with a report or without one. GBIF gets only iNaturalist's research grade.
        case
            when verified_state is not null then verified_state
            when accepted.is_inside and (verdict_id is not null or reported_id is null) then accepted.label
            when verdict_id is not null then if(accepted.label is null, 'other', null)
            when reported_id is null and quality_grade = 'research' and shown.is_inside then shown.label
        end as settled_state,
        case
            when coalesce(expert_outcome, outcome) = 'corrected' then null
            when reported_id is null or self_corrected then if(shown.is_inside, shown.label, null)
            when reported.is_inside then reported.label
        end as claimed_state
    from linked
    cross join studies
    left join study_taxa as reported on reported.study = studies.study and reported.taxon_id = report_id
    left join study_taxa as accepted on accepted.study = studies.study and accepted.taxon_id = coalesce(verdict_id, accepted_id)
    left join study_taxa as shown on shown.study = studies.study and shown.taxon_id = shown_id
    where reported.is_inside or accepted.is_inside or (reported_id is null and shown.is_inside)
)

select
    study, record_id, observation_id, observer, outcome, year, turn, uploaded_at, is_captive,
    latitude, longitude, coordinate_uncertainty_m, country_code, self_corrected,
    if(reported_id is null, null, reported_label) as reported_label,
    verified_state,
    verdict_id is not null and verified_state is not null as is_expert,
    nullif(coalesce(settled_state, claimed_state), 'other') as standing_state,
    settled_state != 'other' as is_certain
from candidates
