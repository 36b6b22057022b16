"""Readers of a command's output."""
