with everything as (
    select observation_id, observer, unnest(identifications) as i, false as is_deleted
    from current_observations
    union all
    select observation_id, observer, identification, true
    from deleted_identifications
    join merged_observations using (observation_id)
    anti join gone using (observation_id)
)

select
    i.identification_id,
    observation_id,
    pseudonym(i.identifier) as identifier,
    coalesce(i.identifier = observer, false) as is_by_observer,
    i.taxon_id,
    i.created_at,
    i.is_current and not is_deleted as is_current,
    is_deleted,
    i.is_hidden,
    i.is_taxon_change,
    i.is_from_suggestion,
    i.disagreement
from everything
