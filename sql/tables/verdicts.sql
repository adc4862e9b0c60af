select record_id, full_name(name, rank) as expert_name, present_name, is_audit, given_at
from verdict_names
join taxonomy on taxon_id = verdict_id
