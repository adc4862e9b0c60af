select refresh, refreshed_at, record_id, change, before, after from stored_changes
union all by name
from new_changes
