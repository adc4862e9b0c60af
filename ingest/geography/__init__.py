"""Rasters and outlines, read at points."""
