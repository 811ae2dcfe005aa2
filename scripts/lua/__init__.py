"""Redis scripts: one transition a file."""
