-- +goose Up
CREATE TABLE corbel_specs (
    tenant     corbel_text NOT NULL,
    kind       corbel_text NOT NULL,
    id         corbel_text NOT NULL,
    version    corbel_text NOT NULL,
    digest     TEXT NOT NULL,
    case_count BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    body       TEXT NOT NULL,
    PRIMARY KEY (tenant, kind, id, version)
);

-- A dataset's cases, in runs that each are a JSON array.
CREATE TABLE corbel_cases (
    tenant corbel_text NOT NULL,
    digest corbel_text NOT NULL,
    start  BIGINT NOT NULL,
    body   TEXT NOT NULL,
    PRIMARY KEY (tenant, digest, start)
);

-- Runs and scorecards. A run is a scorecard of the one case in its input.
CREATE TABLE corbel_runs (
    tenant      corbel_text NOT NULL,
    kind        corbel_text NOT NULL,
    id          corbel_text NOT NULL,
    status      corbel_text NOT NULL,
    harness_id  corbel_text NOT NULL,
    dataset_id  corbel_text NOT NULL,
    total       BIGINT NOT NULL,
    claimed     BIGINT NOT NULL DEFAULT 0,
    passed      BIGINT NOT NULL DEFAULT 0,
    failed      BIGINT NOT NULL DEFAULT 0,
    errored     BIGINT NOT NULL DEFAULT 0,
    unscored    BIGINT NOT NULL DEFAULT 0,
    served_at   BIGINT NOT NULL DEFAULT 0,
    started_at  BIGINT NOT NULL DEFAULT 0,
    finished_at BIGINT NOT NULL DEFAULT 0,
    error       TEXT NOT NULL DEFAULT '',
    body        TEXT NOT NULL,
    input       TEXT NOT NULL,
    PRIMARY KEY (tenant, kind, id)
);
CREATE INDEX corbel_runs_by_status ON corbel_runs (tenant, status, kind, id);
CREATE INDEX corbel_runs_by_harness ON corbel_runs (tenant, harness_id, kind, id);
CREATE INDEX corbel_runs_by_harness_status ON corbel_runs (tenant, harness_id, status, kind, id);
CREATE INDEX corbel_runs_by_dataset ON corbel_runs (tenant, dataset_id, kind, id);

CREATE TABLE corbel_results (
    tenant  corbel_text NOT NULL,
    run_id  corbel_text NOT NULL,
    place   BIGINT NOT NULL,
    case_id corbel_text NOT NULL,
    verdict corbel_text NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (tenant, run_id, place)
);
CREATE INDEX corbel_results_by_verdict ON corbel_results (tenant, run_id, verdict, place, case_id);

-- Each row is one case that a tenant may have under way.
CREATE TABLE corbel_lanes (
    tenant   corbel_text NOT NULL,
    lane     BIGINT NOT NULL,
    turn     corbel_text NOT NULL,
    running  BIGINT NOT NULL DEFAULT 0,
    beat_at  BIGINT NOT NULL,
    run_kind corbel_text NOT NULL DEFAULT '',
    run_id   corbel_text NOT NULL DEFAULT '',
    place    BIGINT NOT NULL DEFAULT 0,
    tries    BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, lane)
);

CREATE TABLE corbel_allowances (
    tenant corbel_text NOT NULL PRIMARY KEY,
    body   TEXT NOT NULL
);
