"""Fast, checked inference for PyMC models, knowing nothing of any one of them.

A `Family` is compiled once (`cache`, `compiler`) and bound to data as a `Density`. `sample_posterior`
finds the mode, tries importance sampling, and moves to NUTS when that fails its check.
"""
