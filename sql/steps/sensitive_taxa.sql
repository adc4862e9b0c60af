-- The taxa on the centre's sensitive list, all that lie in them, and all that they were or became by a taxon change.
with stated as (
    select key, taxon_id < 0 as is_unknown from sensitive_list join taxon_names on key = lower(sensitive_list.name)
),

-- GBIF may file a species under another name than its publisher's. iNaturalist's own records go by iNaturalist's.
synonyms as (
    select lower(published_species) as name, lower(species) as key from gbif_taxa where published_species is not null
    union
    select lower(species), lower(inaturalist_name) from gbif_taxa where published_species is not null and inaturalist_name is not null
),

names as (
    from stated
    union
    select key, false
    from synonyms
    where exists (from stated where stated.key = split_part(name, ' ', 1) or starts_with(stated.key || ' ', name || ' '))
),

-- A misspelt species would protect nothing, so one that matches no taxon covers those that it nearly matches.
listed as (
    select taxonomy.taxon_id, lifted_id, successor_ids
    from taxonomy
    semi join names on lower(name)[:2] = key[:2]
        and (lower(name) = key or (is_unknown and contains(key, ' ') and damerau_levenshtein(lower(name), key) <= 2))
),

-- Records are lifted to species, so a listed subspecies protects its whole species.
roots as (
    select unnest(list_concat([taxon_id, lifted_id], successor_ids)) as root_id from listed
),

inside as (
    select taxon_id from (select taxon_id, unnest(lineage) as root_id from taxonomy) semi join roots using (root_id)
    union
    -- A name that is known without its lineage lies in the name that it starts with.
    select taxon_id from taxonomy semi join names on lower(name)[:2] = key[:2] and starts_with(lower(name), key || ' ')
)

select taxon_id from inside
union
select old.taxon_id
from (select taxon_id, unnest(successor_ids) as successor_id from taxonomy) as old
semi join inside on inside.taxon_id = successor_id
