"""The shop's real databases: how they are made, and how the gate holds their queries."""
