"""The course's pictures, each drawn from a record or a table."""
