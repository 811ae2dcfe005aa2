"""The private stack behind `make run`."""
