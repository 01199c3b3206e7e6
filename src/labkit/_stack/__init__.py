"""Starts, stops and inspects the services, on either runtime."""
