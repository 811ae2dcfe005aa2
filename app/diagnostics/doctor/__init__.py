"""Check a deployment before a sale."""
