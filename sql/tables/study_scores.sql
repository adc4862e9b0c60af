with labels as (
    select study, key, label
    from taxon_names
    join lifted_taxa using (taxon_id)
    join study_taxa on study_taxa.taxon_id = renamed_id
),

summed as (
    select
        members.study,
        record_id,
        classifier,
        classifier_version,
        -- A head's classes are the states themselves.
        if(scores.study is null, coalesce(label, 'other'), name) as state,
        sum(score order by score) as score,
        any_value(was_trained_on) as was_trained_on
    from db.scores
    join (select study, record_id from study_members) as members using (record_id)
    left join labels on labels.study = members.study and key = lower(name)
    where (scores.study is null or scores.study = members.study) and label is distinct from 'coarser'
    group by all
)

-- Scores that were made for each taxon on its own can add up to more than 1.
select * replace (
    score / greatest(1, list_sum(list_sort(list(score) over (partition by study, record_id, classifier, classifier_version))))
    as score
)
from summed
