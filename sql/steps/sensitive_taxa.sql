-- The taxa that the centre's sensitive list covers, under iNaturalist's names, GBIF's and the publishers'.
with stated as (
    select key, taxon_id < 0 as is_unknown from sensitive_list join taxon_names on key = lower(sensitive_list.name)
),

covered_names as (
    select unnest([key, regexp_extract(key, '^\S+ \S+')]) as name from stated
    union
    select lower(name) from taxonomy semi join covered_taxa('stated', 'taxonomy') using (taxon_id)
),

-- GBIF may file a species under another name than its publisher's. Either name covers the other.
synonyms as (
    select
        unnest([lower(published_species), lower(species)]) as name,
        unnest([lower(species), lower(coalesce(inaturalist_name, published_species))]) as key
    from gbif_taxa
    where published_species is not null and species is not null
),

names as (
    from stated
    union
    select key, false from synonyms where name in (from covered_names) or split_part(name, ' ', 1) in (from covered_names)
)

from covered_taxa('names', 'taxonomy')
