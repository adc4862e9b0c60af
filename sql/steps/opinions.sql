-- For each history: what the identifications after the report make of it, and of the accepted taxon.
with later as (
    select identifications.*, first_reports.* exclude (observation_id)
    from db.identifications
    join first_reports using (observation_id)
    where not is_hidden and (not is_by_observer or (identification_id > report_id and not is_taxon_change))
),

-- Far fewer combinations of taxa occur than identifications, so lineages are compared once for each.
relations as materialized (
    select
        combination.*,
        own.is_active,
        own.renamed_id,
        relation(lifted.taxon_id, lifted.lineage, reported_id, reported.lineage) as to_reported,
        relation(renamed.taxon_id, renamed.lineage, reported_id, reported.lineage) as renamed_to_reported,
        relation(lifted.taxon_id, lifted.lineage, accepted_id, accepted.lineage) as to_accepted
    from (select distinct taxon_id, reported_id, accepted_id from later) as combination
    join lifted_taxa as own using (taxon_id)
    join taxonomy as lifted on lifted.taxon_id = own.lifted_id
    left join taxonomy as renamed on renamed.taxon_id = own.renamed_id and renamed.is_active
    left join taxonomy as reported on reported.taxon_id = reported_id
    left join taxonomy as accepted on accepted.taxon_id = accepted_id
)

select
    observation_id,
    -- A user has one current identification, so counting these counts users.
    count(*) filter (not is_by_observer and is_current and to_accepted in ('same', 'below')) as independent_supporters,
    bool_or(
        not is_by_observer and is_current and is_active
        and (to_reported = 'off' or (to_reported = 'above' and disagreement is not false))
    ) as is_disputed,
    min(identification_id) filter (is_by_observer and to_reported = 'off' and renamed_to_reported = 'off') as observer_moved_id,
    arg_max(renamed_id, identification_id) filter (is_by_observer) as observer_now_id,
    min(created_at) filter (
        not is_by_observer and not is_taxon_change and to_reported = 'off' and renamed_to_reported = 'off'
    ) as contradicted_at
from later
join relations
    on relations.taxon_id = later.taxon_id
    and relations.reported_id is not distinct from later.reported_id
    and relations.accepted_id is not distinct from later.accepted_id
group by observation_id
