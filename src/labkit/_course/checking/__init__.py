"""What the labs' checks are written with."""
