"""The readers, a module for each family. They map a node's attributes and inputs to operators, and end its opset.

Importing this package registers them all.
"""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
