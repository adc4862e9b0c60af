-- For each claim that others have identified: how many stand for it and against it, and what most of those say instead.
with current as (
    select observation_id, present_id, taxon_id, identification_id, disagreement
    from db.identifications
    join claims using (observation_id)
    where is_current and not is_hidden and not is_by_observer
),

relations as materialized (
    select combination.*, renamed_id, relation(renamed_id, own.lineage, present_id, present.lineage) as to_present
    from (select distinct taxon_id, present_id from current) as combination
    join lifted_taxa using (taxon_id)
    join taxonomy as own on own.taxon_id = renamed_id and own.is_active
    join taxonomy as present on present.taxon_id = present_id
),

by_taxon as (
    select
        observation_id,
        renamed_id,
        count(*) filter (to_present in ('same', 'below')) as supporters,
        count(*) filter (to_present = 'off' or (to_present = 'above' and disagreement is not false)) as dissenters,
        any_value(to_present) = 'off' as is_off,
        max(identification_id) as latest_id
    from current
    join relations using (taxon_id, present_id)
    group by observation_id, renamed_id
)

select
    observation_id,
    sum(supporters)::integer as supporters,
    sum(dissenters)::integer as dissenters,
    arg_max(renamed_id, (is_off, by_taxon.dissenters, latest_id)) filter (by_taxon.dissenters > 0) as dissent_id
from by_taxon
group by observation_id
