"""Talks to the running services."""
