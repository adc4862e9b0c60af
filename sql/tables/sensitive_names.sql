select distinct unnest([name, full_name(name, rank)]) as name
from taxonomy semi join sensitive_taxa using (taxon_id) where name is not null
