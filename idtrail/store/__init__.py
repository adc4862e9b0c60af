"""Stored facts: immutable Parquet batches, named by a manifest that is replaced atomically."""
