"""The report of a job that had no agent, from its log alone."""
