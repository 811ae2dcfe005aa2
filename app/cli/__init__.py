"""The `surgegate` command: one file a command group."""
