"""The inventory API, which has a fixed number of API workers."""
