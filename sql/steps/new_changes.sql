-- What differs between the verifications last published and these.
with retired as (
    select taxon_id from db.taxa where not is_active
),

pairs as (
    select record_id, old, new
    from previous_verifications as old
    join db.verifications as new using (record_id)
    where (
        old.outcome, old.reported_taxon_id, old.reported_name, old.accepted_taxon_id, old.accepted_name, old.shown_name,
        old.has_history, old.is_obscured, old.latitude, old.longitude, old.licence, old.quality_grade, old.is_captive
    ) is distinct from (
        new.outcome, new.reported_taxon_id, new.reported_name, new.accepted_taxon_id, new.accepted_name, new.shown_name,
        new.has_history, new.is_obscured, new.latitude, new.longitude, new.licence, new.quality_grade, new.is_captive
    )
),

-- Whether anybody added, withdrew or deleted an identification. A taxon change withdraws one for each that it adds.
acts as (
    select observation_id, is_old, (
        count(*) filter (not is_taxon_change and not is_deleted and not is_hidden),
        max(identification_id) filter (not is_taxon_change),
        count(*) filter (is_current)
    ) as tally
    from (
        select *, true as is_old from previous_identifications
        union all by name
        select *, false as is_old from db.identifications
    )
    where observation_id in (select new.observation_id from pairs)
    group by observation_id, is_old
),

untouched as (
    select observation_id from acts group by observation_id having count(*) = 2 and count(distinct tally) = 1
),

described as (
    select
        record_id,
        old,
        new,
        format('{} as {}, accepted {}, shown {}', old.outcome, coalesce(old.reported_name, '-'), coalesce(old.accepted_name, '-'), coalesce(old.shown_name, '-')) as old_identity,
        format('{} as {}, accepted {}, shown {}', new.outcome, coalesce(new.reported_name, '-'), coalesce(new.accepted_name, '-'), coalesce(new.shown_name, '-')) as new_identity,
        (old.reported_taxon_id, old.accepted_taxon_id) is not distinct from (new.reported_taxon_id, new.accepted_taxon_id)
            and old.outcome = new.outcome as has_same_ids,
        new.is_obscured and old.is_obscured is not true as was_obscured,
        (new.has_history and not old.has_history) or (old.outcome = 'no_history' and new.outcome != 'no_history') as got_history,
        if(
            new.has_history,
            new.observation_id in (from untouched),
            old.outcome = new.outcome and old.reported_name is distinct from new.reported_name and old.reported_taxon_id in (from retired)
        ) as is_untouched
    from pairs
),

found as (
    select record_id, unnest([
        case
            when got_history then ('history_added', old_identity, new_identity)
            when old_identity != new_identity or not has_same_ids
                then (if(is_untouched, 'renamed', 'reidentified'), old_identity, new_identity)
        end,
        -- Neither gives the old point, which may be the one that obscuring hides.
        case
            when was_obscured then ('obscured', null, null)
            when not got_history and (abs(old.latitude - new.latitude) > 1e-5 or abs(old.longitude - new.longitude) > 1e-5)
                then ('moved', null, null)
        end,
        case when old.licence is distinct from new.licence then ('relicensed', old.licence, new.licence) end,
        case when old.quality_grade is distinct from new.quality_grade or old.is_captive != new.is_captive then (
            'regraded',
            concat(old.quality_grade, if(old.is_captive, ', captive', '')),
            concat(new.quality_grade, if(new.is_captive, ', captive', ''))
        ) end
    ]) as found
    from described
),

everything as (
    select record_id, found[1] as change, found[2] as before, found[3] as after from found where found is not null
    union all
    select record_id, 'new', null, null from db.verifications anti join previous_verifications using (record_id)
    union all
    select record_id, 'gone', null, coalesce(reason, 'no longer listed')
    from previous_verifications
    anti join db.verifications using (record_id)
    left join gone using (observation_id)
)

-- An erased record is not even said to be gone.
select refresh, refreshed_at, everything.*
from everything
anti join erased_records using (record_id)
cross join this_refresh
