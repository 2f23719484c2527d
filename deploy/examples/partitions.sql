CREATE TABLE IF NOT EXISTS events (
    tenant     text,
    id         bigint,
    payload    jsonb,
    created_at timestamptz,
    PRIMARY KEY (tenant, id)
);
