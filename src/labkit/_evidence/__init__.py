"""Functions over what was recorded, and its pictures. Nothing here talks to a service."""
