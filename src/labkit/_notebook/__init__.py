"""The objects that docs/reference.md lists."""
