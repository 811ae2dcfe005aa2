"""Slow logs of MySQL, MariaDB and Percona Server: read, grouped by fingerprint, and drawn."""
