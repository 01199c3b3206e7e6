"""What all pictures share, and the pictures of plain tables. Nothing here knows a record."""
