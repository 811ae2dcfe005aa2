"""What the MySQL server says of its own settings and time."""

from app.stores.mysql.database import Database

_NAMES = ["version", "innodb_flush_log_at_trx_commit", "log_bin", "sync_binlog", "read_only", "max_connections"]


def read_variables(database: Database) -> dict[str, str]:
    return dict(database.rows("SHOW GLOBAL VARIABLES WHERE Variable_name IN %s", _NAMES))


def read_time_s(database: Database) -> float:
    return float(database.rows("SELECT @@timestamp")[0][0])
