-- For each record and classifier, the scores of the file that was saved last, and the last word on training.
with keyed as (
    select
        coalesce('inat:' || stored_scores.observation_id, gbif_ids.record_id, 'gbif:' || gbif_id) as record_id,
        stored_scores.*
    from stored_scores
    left join gbif_ids using (gbif_id)
)

select
    record_id,
    classifier,
    classifier_version,
    arg_max(scores, (updated_at, fetched_at, gbif_id)) as scores,
    arg_max(was_trained_on, (updated_at, fetched_at, was_trained_on)) as was_trained_on,
    max(updated_at) as scored_at
from keyed
group by all
