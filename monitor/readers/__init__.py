"""Reads test runners' output: live under `run`, and from a log for `explain`."""
