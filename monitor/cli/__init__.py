"""The command line. Each command imports what it needs when it runs: `run` starts on every job."""

import os
import sys

# PYTHONPATH is the job's, and may hold a `queue.py`, or another Python's packages. It goes last for us.
_theirs = {os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry}
sys.path.sort(key=lambda entry: os.path.abspath(entry) in _theirs)
