with every_list as (
    from imported_scores
    union all by name
    select
        'inat:' || observation_id as record_id,
        study,
        classifier,
        classifier_version,
        scores,
        false as was_trained_on,
        scored_at
    from newest_photo_scores
    semi join db.observations using (observation_id)
    -- A head that was trained for other states would give a new one no score.
    join (select study, list_sort(list_append(list(state), 'other')) as states from study_states group by study) using (study)
    where list_sort([each.name for each in scores]) = states
),

listed as (
    select * exclude (scores), unnest(scores, recursive := true) from every_list
)

select
    record_id,
    classifier,
    classifier_version,
    study,
    listed.name,
    real_id(taxon_id) as taxon_id,
    score,
    was_trained_on,
    scored_at
from listed
left join taxon_names on key = lower(listed.name)
