-- The ids of purged test sales. Outbox entries from before `purged_ms` may still be queued, and belong to no later sale.
CREATE TABLE IF NOT EXISTS purges (
    id        VARCHAR(64) NOT NULL PRIMARY KEY,
    purged_ms BIGINT NOT NULL
) {table_options};
