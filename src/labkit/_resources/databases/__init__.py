"""The shop's databases, behind PgBouncer."""
