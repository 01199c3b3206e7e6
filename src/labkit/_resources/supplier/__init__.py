"""The supplier, whose files the sensors wait for."""
