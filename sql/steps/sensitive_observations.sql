-- Observations that anyone has ever identified as a sensitive taxon.
select distinct observation_id from db.identifications semi join sensitive_taxa using (taxon_id)
