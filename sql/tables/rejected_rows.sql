select source_id, row_number, stated_id, reason from stored_rejected_rows
