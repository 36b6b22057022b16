"""Prometheus remote write 1.0, for runners that are gone before the next scrape."""
