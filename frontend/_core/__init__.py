"""What every op passes through, from its call to its launch.

A module with a `.pxd` file is compiled by Cython where there is a C compiler, and runs as Python elsewhere.
"""

import os
import sys
from importlib import machinery

if os.environ.get("FRONTEND_COMPILED") == "0":  # a finder that sees no extensions
    sys.path_importer_cache[__path__[0]] = machinery.FileFinder(
        __path__[0], (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES)
    )

_node = machinery.PathFinder.find_spec(f"{__name__}.node", __path__)
COMPILED = _node is not None and isinstance(_node.loader, machinery.ExtensionFileLoader)
