"""Sampling bias, after Gutierrez-Velez and Wiese (2020): measure it, reduce it, and show what that changed."""

import lazy_loader

# The public names are those in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
