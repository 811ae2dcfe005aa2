-- Times are milliseconds since 1970, and 0 is "none".
-- {table_options} compares text byte for byte, as Redis does: `Ann`, `ann` and `ann ` are three buyers.

CREATE TABLE IF NOT EXISTS sales (
    id          VARCHAR(64) NOT NULL PRIMARY KEY,
    terms       TEXT NOT NULL,
    stock       BIGINT NOT NULL,
    held        BIGINT NOT NULL DEFAULT 0,
    paid        BIGINT NOT NULL DEFAULT 0,
    orders      BIGINT NOT NULL DEFAULT 0,
    transitions BIGINT NOT NULL DEFAULT 0,
    epoch       BIGINT NOT NULL DEFAULT 0,
    version     BIGINT NOT NULL DEFAULT 0,
    edits       BIGINT NOT NULL DEFAULT 0,
    retired     BOOLEAN NOT NULL DEFAULT FALSE,
    CONSTRAINT never_oversold CHECK (held >= 0 AND paid >= 0 AND held + paid <= stock)
) {table_options};

CREATE TABLE IF NOT EXISTS orders (
    sale_id      VARCHAR(64) NOT NULL,
    seq          BIGINT NOT NULL,
    id           VARCHAR(32) NOT NULL,
    buyer_id     VARCHAR(255) NOT NULL,
    status       VARCHAR(16) NOT NULL,
    reason       VARCHAR(32) NOT NULL,
    version      INT NOT NULL,
    quantity     INT NOT NULL,
    units        INT NOT NULL,
    sku          VARCHAR(64) NOT NULL,
    price_minor  BIGINT NOT NULL,
    amount_minor BIGINT AS (price_minor * quantity) VIRTUAL,
    currency     VARCHAR(3) NOT NULL,
    buyer_limit  BIGINT NOT NULL,
    hold_s       INT NOT NULL,
    grace_s      INT NOT NULL,
    epoch        BIGINT NOT NULL,
    reserved_ms  BIGINT NOT NULL,
    stored_ms    BIGINT NOT NULL,
    expires_ms   BIGINT NOT NULL,
    released_ms  BIGINT NOT NULL,
    due_ms       BIGINT NULL,  -- set only while it is held
    PRIMARY KEY (sale_id, seq),
    UNIQUE KEY by_id (id),
    KEY by_buyer (buyer_id),
    KEY by_due (sale_id, due_ms)
) {table_options};

CREATE TABLE IF NOT EXISTS payments (
    sale_id      VARCHAR(64) NOT NULL,
    order_id     VARCHAR(64) NOT NULL,
    payment_id   VARCHAR(128) NOT NULL,
    amount_minor BIGINT NOT NULL,
    currency     VARCHAR(3) NOT NULL,
    reference    VARCHAR(255) NOT NULL,
    received_ms  BIGINT NOT NULL,
    outcome      VARCHAR(16) NOT NULL,
    reason       VARCHAR(32) NOT NULL,
    refund_id    VARCHAR(128) NOT NULL,
    refunded_ms  BIGINT NOT NULL,
    restock      BOOLEAN NOT NULL,
    PRIMARY KEY (sale_id, order_id, payment_id),
    KEY by_outcome (outcome, refunded_ms)
) {table_options};

-- The events of one sale in one transaction.
CREATE TABLE IF NOT EXISTS event_batches (
    id        BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    sale_id   VARCHAR(64) NOT NULL,
    at_ms     BIGINT NOT NULL,
    test      BOOLEAN NOT NULL,
    size      INT NOT NULL,
    events    LONGBLOB NOT NULL,
    owed      BOOLEAN NOT NULL,  -- Redis has yet to take these changes
    last_seq  BIGINT NULL,       -- the place of its last event in the feed, given after the commit
    KEY by_owed (owed),
    KEY by_sale (sale_id),
    UNIQUE KEY by_seq (last_seq)
) {table_options};

CREATE TABLE IF NOT EXISTS archive (
    id          BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    digest      BINARY(16) NOT NULL UNIQUE,
    sale_id     VARCHAR(64) NOT NULL,
    order_id    VARCHAR(64) NOT NULL,
    reason      TEXT NOT NULL,
    message     LONGBLOB NOT NULL,
    archived_ms BIGINT NOT NULL,
    resolved_ms BIGINT NOT NULL,
    KEY by_resolved (resolved_ms)
) {table_options};

CREATE TABLE IF NOT EXISTS documents (
    name    VARCHAR(32) NOT NULL PRIMARY KEY,
    version BIGINT NOT NULL,
    value   MEDIUMBLOB NOT NULL
) {table_options};

INSERT IGNORE INTO documents VALUES ('catalog', 0, ''), ('rules', 0, '{}');

CREATE TABLE IF NOT EXISTS rule_changes (
    version   BIGINT NOT NULL PRIMARY KEY,
    at_ms     BIGINT NOT NULL,
    rule      VARCHAR(128) NOT NULL,
    old_value TEXT NOT NULL,
    new_value TEXT NOT NULL
) {table_options};
