-- For each study record with a history: what others and the observer said of it after the report, as study labels.
with labelled as (
    select
        members.study,
        observation_id,
        identification_id,
        identifier,
        is_by_observer,
        report_id,
        first_other_id,
        -- A taxon that was split, or is unknown, says no more than one above the states.
        coalesce(study_taxa.label, if(renamed.is_active, 'other', 'coarser')) as label
    from db.identifications
    join (select study, observation_id from study_members) as members using (observation_id)
    join first_reports using (observation_id)
    left join lifted_taxa as own on own.taxon_id = identifications.taxon_id
    left join lifted_taxa as renamed on renamed.taxon_id = own.renamed_id
    left join study_taxa on study_taxa.study = members.study and study_taxa.taxon_id = own.renamed_id
    where not is_hidden and not is_taxon_change and identification_id > report_id
),

votes as (
    select study, observation_id, list_sort(list(label)) as votes
    from (
        select study, observation_id, arg_min(label, identification_id) as label
        from labelled
        where not is_by_observer
        group by study, observation_id, identifier
    )
    group by study, observation_id
),

revisions as (
    select
        study,
        observation_id,
        arg_max(label, identification_id) as revised_label,
        coalesce(max(identification_id) < any_value(first_other_id), true) as revised_alone
    from labelled
    where is_by_observer
    group by study, observation_id
)

from votes full join revisions using (study, observation_id)
