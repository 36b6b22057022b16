#!/bin/bash
# GitHub's runner waits for a hook without limit, and fails the job unless it exits with 0.
venv="$(dirname "${BASH_SOURCE[0]}")/../venv"
if [ -x "$venv/bin/civitals" ]; then
  # -I keeps the job's PYTHONPATH and PYTHONHOME out of our interpreter.
  # KILL also ends `timeout` itself, so even a process that is stuck in a driver can't hold the job up.
  timeout --signal=KILL 20 "$venv/bin/python" -I "$venv/bin/civitals" hook started </dev/null || true
fi
exit 0
