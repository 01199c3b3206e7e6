"""The shop's inventory API: a mock that logs every call and holds it at the gate."""
