"""Load tests: a crowd of buyers played by wrk, on test sales, through the HTTP API alone."""
