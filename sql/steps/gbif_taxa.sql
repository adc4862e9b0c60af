-- Each distinct taxon of GBIF's records: its names from kingdom down, and iNaturalist's id where GBIF passes it on.
select
    [name for name in [kingdom, phylum, class, "order", family, genus, species] if name is not null] as names,
    inaturalist_taxon_id,
    inaturalist_name,
    gbif_rank,
    species,
    published_species
from (
    select distinct
        kingdom, phylum, class, "order", family, genus, species, published_species, inaturalist_taxon_id, inaturalist_name, gbif_rank
    from stored_occurrences
)
