-- Takes the tables of format 1 to format 2.
ALTER TABLE cdcd.format REPLICA IDENTITY FULL;
ALTER TABLE cdcd.span REPLICA IDENTITY FULL;
UPDATE cdcd.format SET version = 2;

-- A daemon of format 1 that is still running fails at its next look at a checkpoint, which a standby
-- takes once it has the lease. It then starts afresh, finds the new format, and refuses it.
ALTER TABLE cdcd.lane RENAME fence TO fence_token;

-- A pipeline of format 1 is one branch, of the same name.
ALTER TABLE cdcd.lane RENAME pipeline TO branch;
ALTER TABLE cdcd.state RENAME pipeline TO branch;
ALTER TABLE cdcd.target RENAME pipeline TO branch;
ALTER TABLE cdcd.target RENAME CONSTRAINT target_pipeline_name_key TO target_branch_name_key;
ALTER TABLE cdcd.lane ADD listed jsonb NOT NULL DEFAULT '{}';
ALTER TABLE cdcd.span DROP CONSTRAINT span_target_fkey;

CREATE TABLE cdcd.source (
    pipeline   text,
    name       text,
    branch     text UNIQUE,
    lanes      integer NOT NULL DEFAULT 1,
    configured boolean NOT NULL DEFAULT true,
    merges     jsonb NOT NULL DEFAULT '{}',
    PRIMARY KEY (pipeline, name)
);
INSERT INTO cdcd.source (pipeline, name, branch, lanes)
SELECT branch, '', branch, count(*) FROM cdcd.lane GROUP BY branch;

-- Format 1 had the history and the feed in one row. Their old columns are renamed here, so that the new views can
-- tell them from the new ones, and dropped once those have replaced the old views.
ALTER TABLE cdcd.target RENAME history_table TO old_history_table;
ALTER TABLE cdcd.target RENAME layout TO old_layout;
ALTER TABLE cdcd.target RENAME behind TO old_behind;

CREATE TABLE cdcd.history (
    id            integer PRIMARY KEY,
    history_table text,
    layout        jsonb,
    mode          text,
    first_day     date,
    kept_from     date,
    damaged       boolean NOT NULL DEFAULT false,
    notice        text,
    history_key   text NOT NULL UNIQUE,
    live_from     date,
    merged_name   text,
    revision      bigint NOT NULL DEFAULT 0,
    forgotten     bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);
INSERT INTO cdcd.history (id, history_table, layout, history_key)
SELECT id, old_history_table, old_layout - 'Reading', branch || ' ' || name
FROM cdcd.target WHERE old_layout -> 'Shape' <> 'null';

ALTER TABLE cdcd.target
    ADD unconfigured boolean NOT NULL DEFAULT false,
    ADD created boolean NOT NULL DEFAULT false,
    ADD waits boolean NOT NULL DEFAULT false,
    ADD own_time timestamptz,
    ADD own_expires timestamptz,
    ADD snapshot jsonb,
    ADD ticket bigint,
    ADD parked_time timestamptz,
    ADD parked_expires timestamptz,
    ADD waiting text,
    ADD blocked boolean NOT NULL DEFAULT false,
    ADD behind_mark jsonb,
    ADD behind_day date,
    ADD history_key text,
    ADD shard text,
    ADD joins date,
    ADD binding jsonb,
    ADD began date,
    ADD changes bigint NOT NULL DEFAULT 0;
UPDATE cdcd.target
SET history_key = branch || ' ' || name,
    snapshot = old_layout -> 'Reading',
    behind_mark = old_behind -> 'Mark',
    behind_day = to_timestamp((old_behind -> 'Day')::bigint)::date,
    -- Format 1 left an idle feed in a lane that had ceased to exist.
    lane = lane % (SELECT greatest(count(*), 1) FROM cdcd.lane l WHERE l.branch = target.branch);
ALTER TABLE cdcd.target ALTER history_key SET NOT NULL;
CREATE INDEX ON cdcd.target (history_key);

ALTER TABLE cdcd.gap ADD contradicted date, ADD unimported boolean NOT NULL DEFAULT false;
UPDATE cdcd.gap SET unimported = true WHERE reason = 'no snapshot was imported; the day before stands in';

CREATE TABLE cdcd.scrutiny (
    target         integer PRIMARY KEY REFERENCES cdcd.target,
    checked        date NOT NULL,
    contradicted   date,
    episodes       bigint NOT NULL DEFAULT 0,
    contradictions bigint NOT NULL DEFAULT 0
);
INSERT INTO cdcd.scrutiny (target, checked)
SELECT id, complete_through + 1 FROM cdcd.target WHERE complete_through IS NOT NULL;

CREATE TABLE cdcd.absence (
    history integer,
    number  integer,
    shard   text COLLATE "C",
    periods tstzmultirange NOT NULL,
    PRIMARY KEY (history, number, shard)
);
GRANT SELECT ON cdcd.absence TO PUBLIC;

CREATE TABLE cdcd.imported (
    history integer,
    shard   text,
    days    datemultirange NOT NULL,
    PRIMARY KEY (history, shard)
);

CREATE TABLE cdcd.piece (
    target integer,
    number bigint GENERATED ALWAYS AS IDENTITY,
    kind   text NOT NULL,
    rows   bytea NOT NULL,
    PRIMARY KEY (target, number)
);
ALTER TABLE cdcd.piece ALTER rows SET STORAGE EXTERNAL;
