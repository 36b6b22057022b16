"""Folds a job's records into who ran what, and when. No clock and no I/O: live and replay are one."""
