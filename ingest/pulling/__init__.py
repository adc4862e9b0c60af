"""Keeping up with a service, whichever it is. What is particular to one is in its own folder."""
