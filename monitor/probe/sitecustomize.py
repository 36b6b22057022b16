"""Loads the civitals probe into a job's interpreters, then gets out of the way.

`civitals run` puts this folder first on PYTHONPATH, so every Python in the job runs this file.
"""

import os
import sys

if sys.version_info >= (3, 8) and os.environ.get("CIVITALS_MARKS_DIR"):
    try:
        __import__("civitals_probe").watch_for_pytest()
    except Exception:
        pass

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]

# Run the sitecustomize that this one shadows. If there is none, `site` gets the ImportError
# that it expects. Python 2 would clear this module's globals if nothing referred to it.
_this_module = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
