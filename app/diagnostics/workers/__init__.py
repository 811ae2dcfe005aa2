"""Memory growth, CPU spikes and restarts in the live processes."""
