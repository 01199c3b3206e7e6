"""Pure functions over what was recorded. Nothing here talks to a service."""
