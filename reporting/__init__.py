"""What people read: the review queue, the report, exports and citations. All are made from the published tables."""
