-- Each record with the taxa that it was reported as, accepted as and is shown as, and its outcome.
with named as (
    select
        records.*,
        if(has_history, first_reports.reported_id, imported_reports.reported_id) as report_id,
        if(has_history, first_reports.accepted_id, imported_reports.accepted_id) as accepted_id,
        coalesce(shown.lifted_id, by_name.lifted_id) as shown_id,
        if(verdict_names.named_id = if(has_history, first_reports.reported_id, imported_reports.reported_id), named_id, verdict_names.verdict_id) as verdict_id,
        first_reports.* exclude (observation_id, report_id, reported_id, accepted_id),
        opinions.* exclude (observation_id)
    from records
    left join first_reports using (observation_id)
    left join opinions using (observation_id)
    left join imported_reports using (record_id)
    left join verdict_names using (record_id)
    left join (from lifted_taxa semi join (from taxonomy where name is not null or ancestor_ids is not null) using (taxon_id)) as shown
        on shown.taxon_id = shown_taxon_id
    left join (select key, lifted_id from taxon_names join lifted_taxa using (taxon_id)) as by_name
        on by_name.key = lower(gbif_name)
),

judged as (
    select
        named.*,
        relation(accepted_id, accepted.lineage, report_id, reported.lineage) as accepted_is,
        case
            when report_id is null then if(has_history, 'no_report', 'no_history')
            -- Two names that are both `other` may or may not be the same.
            when accepted_is = 'same' then if(reported.name = 'other', 'undecidable', 'confirmed')
            when reported.is_active is not true or (accepted_id is not null and accepted.is_active is not true) then 'undecidable'
            when accepted_is = 'below' then 'refined'
            when accepted_is = 'off' then 'corrected'
            when is_disputed then 'disputed'
            else 'unverified'
        end as outcome,
        if(outcome = 'undecidable', null, report_id) as reported_id,
        if(outcome = 'undecidable', null, reported.name) as reported_name,
        if(outcome = 'undecidable', null, reported.rank) as reported_rank,
        case when has_history and reported_id is not null then coalesce(
            observer_moved_id < first_other_id or (observer_moved_id is not null and outcome in ('disputed', 'unverified')),
            false
        ) end as self_corrected,
        accepted.name as accepted_name,
        accepted.rank as accepted_rank,
        shown.name as shown_name,
        full_name(expert.name, expert.rank) as expert_name,
        -- A species outside the study may well lie in the group that was reported.
        case if(
            expert.name = 'other' and reported.rank_level > 10 and reported.name not in (select state from study_states),
            'above', relation(verdict_id, expert.lineage, reported_id, reported.lineage)
        )
            when 'same' then 'confirmed' when 'below' then 'refined' when 'off' then 'corrected' when 'above' then 'unverified'
        end as expert_outcome
    from named
    left join taxonomy as reported on reported.taxon_id = report_id
    left join taxonomy as accepted on accepted.taxon_id = accepted_id
    left join taxonomy as shown on shown.taxon_id = shown_id
    left join taxonomy as expert on expert.taxon_id = verdict_id
)

from judged
