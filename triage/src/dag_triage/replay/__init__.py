"""Simulates the scheduler over a history, with other pools."""
