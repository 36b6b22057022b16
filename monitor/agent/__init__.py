"""Samples jobs and records them: as a daemon, or on threads inside `civitals run`."""
