select
    record_id,
    observation_id,
    gbif_id,
    dataset_key,
    observer,
    real_id(reported_id) as reported_taxon_id,
    reported_name,
    reported_rank,
    real_id(accepted_id) as accepted_taxon_id,
    accepted_name,
    accepted_rank,
    shown_name,
    outcome,
    expert_name,
    expert_outcome,
    self_corrected,
    if(has_history, coalesce(independent_supporters, 0), null)::integer as independent_supporters,
    has_history,
    reported_at,
    report_was_deleted,
    report_was_renamed,
    report_from_suggestion,
    prior_observations,
    prior_active_days,
    prior_corrections,
    uploaded_at,
    observed_on,
    year,
    latitude,
    longitude,
    coordinate_uncertainty_m,
    is_obscured,
    coalesce(
        report_id in (from sensitive_taxa) or accepted_id in (from sensitive_taxa)
        or shown_id in (from sensitive_taxa) or verdict_id in (from sensitive_taxa)
        or lower(gbif_name) in (select lower(name) from db.sensitive_names)
        or record_id in (from sensitive_records),
        false
    ) as is_sensitive,
    country_code,
    is_captive,
    quality_grade,
    licence
from linked
left join experience on experience.turn = linked.turn and person = ('0x' || observer)::ubigint
