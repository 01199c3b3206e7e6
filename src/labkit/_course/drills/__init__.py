"""Drills: short incidents with only a symptom. docs/writing-a-drill.md has their format."""
