"""Compares a job with earlier ones. Like the diagnosis, it has no clock and no I/O."""
