"""The labctl command line."""
