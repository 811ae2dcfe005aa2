"""Redis: live stock, the outbox and the fleet's shared state."""
