-- Every table has a tenant column. Times are microseconds since 1970.

-- +goose Up
CREATE TABLE corbel_profiles (
    tenant  corbel_text NOT NULL,
    subject corbel_text NOT NULL,
    email   TEXT NOT NULL,
    -- The email in lower case, which a search finds in the index alone.
    folded  TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (tenant, subject)
);
CREATE INDEX corbel_profiles_search ON corbel_profiles (tenant, subject, folded);

CREATE TABLE corbel_logos (
    tenant   corbel_text NOT NULL,
    digest   corbel_text NOT NULL,
    url      TEXT NOT NULL,
    saved_at BIGINT NOT NULL,
    PRIMARY KEY (tenant, digest)
);

CREATE TABLE corbel_key_uses (
    tenant  corbel_text NOT NULL,
    key_id  corbel_text NOT NULL,
    used_at BIGINT NOT NULL,
    PRIMARY KEY (tenant, key_id)
);

CREATE TABLE corbel_events (
    seq    BIGINT NOT NULL PRIMARY KEY,
    tenant corbel_text NOT NULL,
    id     corbel_text NOT NULL UNIQUE,
    at     BIGINT NOT NULL,
    action corbel_text NOT NULL,
    body   TEXT NOT NULL
);
CREATE INDEX corbel_events_by_tenant ON corbel_events (tenant, seq);
CREATE INDEX corbel_events_by_action ON corbel_events (tenant, action, seq);

CREATE TABLE corbel_counters (
    tenant corbel_text NOT NULL,
    name   corbel_text NOT NULL,
    value  BIGINT NOT NULL,
    PRIMARY KEY (tenant, name)
);
