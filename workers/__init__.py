"""The background processes: one file a role."""
