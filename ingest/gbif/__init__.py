"""GBIF: searches, downloads, download files and name matching."""
