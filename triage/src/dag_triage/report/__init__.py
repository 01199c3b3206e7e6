"""Findings, for a person or for a program."""
