"""What citizen-science records were first reported as, and species models that allow for the mistakes.

Names load on first use, so that importing the package loads neither Prefect nor PyMC.
"""

import lazy_loader

# The public names are those in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
