"""The model of a warehouse."""
