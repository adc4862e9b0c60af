-- For each history: the observer's report, and the taxon that the community accepts, both lifted to species.
with history as not materialized (
    from db.identifications where not is_hidden
),

firsts as (
    select
        observation_id,
        min(identification_id) filter (is_by_observer and not is_taxon_change) as report_id,
        min(identification_id) filter (not is_by_observer) as first_other_id
    from history
    group by observation_id
    having report_id < coalesce(first_other_id, report_id + 1)
),

-- The identifications that taxon changes generated straight after the report stand in for it.
replacements as (
    select observation_id, arg_max(taxon_id, identification_id) as taxon_id
    from (
        select *, count(*) filter (not is_taxon_change) over (partition by observation_id order by identification_id) as reports
        from history
        semi join (from history where is_taxon_change and is_by_observer) using (observation_id)
        where is_by_observer
    )
    where reports = 1
    group by observation_id
),

reports as (
    select
        firsts.*,
        coalesce(replacements.taxon_id, history.taxon_id) as taxon_id,
        replacements.taxon_id is not null as was_replaced,
        history.created_at,
        history.is_deleted,
        history.is_from_suggestion
    from history
    join firsts on firsts.observation_id = history.observation_id and report_id = identification_id
    left join replacements on replacements.observation_id = history.observation_id
)

select
    observations.observation_id,
    reports.report_id,
    reports.first_other_id,
    reports.created_at as reported_at,
    reports.is_deleted as report_was_deleted,
    reports.is_from_suggestion as report_from_suggestion,
    coalesce(accepted.lifted_id, observations.community_taxon_id) as accepted_id,
    coalesce(if(reported.lifted_id = accepted_id, reported.lifted_id, reported.renamed_id), reports.taxon_id) as reported_id,
    was_replaced or reported_id != reported.lifted_id as report_was_renamed
from db.observations
left join reports using (observation_id)
left join lifted_taxa as reported on reported.taxon_id = reports.taxon_id
left join lifted_taxa as accepted on accepted.taxon_id = observations.community_taxon_id
where observations.has_history
