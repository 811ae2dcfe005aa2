"""What the service does, whichever interface asks."""
