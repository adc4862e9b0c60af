"""A centre's own tables: reports, scores, verdicts and lists of names."""
