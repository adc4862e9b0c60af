select source_id, name, format, stored_at, rows_read, rows_kept, rows_rejected, doi
from stored_sources
qualify row_number() over (partition by source_id order by stored_at) = 1
