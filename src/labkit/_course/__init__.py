"""The labs: their manifest, their exercises, and the notebooks made from their text."""
