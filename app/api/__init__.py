"""The HTTP API: the gate, and one blueprint a file."""
