"""iNaturalist: the API, its JSON as files, and the website and site exports."""
