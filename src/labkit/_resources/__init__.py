"""For each mock: its records, its peaks and its plot. Nothing here talks to a service."""
