"""Recordings on disk: one SQLite file for each job, with one writer."""
