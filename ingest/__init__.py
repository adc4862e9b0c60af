"""GBIF, iNaturalist, files and rasters, turned into stored facts."""
