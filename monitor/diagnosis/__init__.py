"""From a job's timeline to its report. No clock and no I/O, so any recording is a regression test."""
