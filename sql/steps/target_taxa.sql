-- For each study that infers visits, the names of the taxa in its target group.
with by_lineage as (
    select study, taxonomy.name
    from site_rules
    join taxon_names on key = lower(target_group)
    join taxonomy on list_contains(lineage, taxon_names.taxon_id)
),

-- GBIF's records name the main ranks only, but its search knows a subfamily too.
by_search as (
    select distinct study, gbif_name
    from site_rules
    join newest_listings on is_listed and starts_with(scope, 'gbif/' || target_group || '/')
    join db.occurrences on gbif_id = item_id
)

from by_lineage union from by_search
