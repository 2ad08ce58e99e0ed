-- The tables of format 2. Users read the views in views.sql instead.
CREATE SCHEMA IF NOT EXISTS cdcd;
GRANT USAGE ON SCHEMA cdcd TO PUBLIC;

CREATE TABLE cdcd.format (version integer NOT NULL);
INSERT INTO cdcd.format VALUES (2);

-- A source that a pipeline has, or had. Its name is empty under "source:".
CREATE TABLE cdcd.source (
    pipeline   text,
    name       text,
    -- The part of the pipeline that follows it, once that is known, and how many lanes that has. See Branch.
    branch     text UNIQUE,
    lanes      integer NOT NULL DEFAULT 1,
    configured boolean NOT NULL DEFAULT true,
    -- A Merge for each target of the merged entries that take tables from it.
    merges     jsonb NOT NULL DEFAULT '{}',
    PRIMARY KEY (pipeline, name)
);

-- The checkpoint of one applier. A branch has one lane, or one for each Kafka partition.
CREATE TABLE cdcd.lane (
    branch      text,
    lane        integer,
    -- See RaiseFence.
    fence_token bigint NOT NULL DEFAULT 0,
    -- Where the lane is in Kafka; NULL without it.
    mark        jsonb,
    source_time timestamptz,
    lag         interval,
    expires     timestamptz,
    written     timestamptz,
    -- The latest of each entry in change.Batch.Listed.
    listed      jsonb NOT NULL DEFAULT '{}',
    PRIMARY KEY (branch, lane)
) WITH (fillfactor = 20);

-- What capture needs in order to resume.
CREATE TABLE cdcd.state (
    branch   text,
    lane     integer,
    key      text,
    value    bytea NOT NULL,
    PRIMARY KEY (branch, lane, key)
) WITH (fillfactor = 50);

-- A feed: one writer of a history.
CREATE TABLE cdcd.target (
    id               integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    branch           text NOT NULL,
    name             text NOT NULL,
    lane             integer NOT NULL,
    -- Its status, as capture last reported it.
    source_table     text,
    state            text NOT NULL DEFAULT 'loading',
    reason           text,
    unconfigured     boolean NOT NULL DEFAULT false,
    complete_through date,
    -- Set if the source table is known not to have existed before the history's first day.
    created          boolean NOT NULL DEFAULT false,
    rows_read        bigint NOT NULL DEFAULT 0,
    rows_estimate    bigint NOT NULL DEFAULT 0,
    read_began       timestamptz,
    -- Set while it waits for a lock at the source.
    waits            boolean NOT NULL DEFAULT false,
    -- Set while capture has it at a position of its own: the source's time there, and when the binlog may drop it.
    own_time         timestamptz,
    own_expires      timestamptz,
    -- The snapshot that is being collected, if any: a chain.Snapshot.
    snapshot         jsonb,
    -- Set while the sink has it parked: the ticket of the process that retries it, and the times of its position.
    ticket           bigint,
    parked_time      timestamptz,
    parked_expires   timestamptz,
    -- Why it is parked: a fault, or else what it waits for. It is blocked if that is another session.
    halted           text,
    waiting          text,
    blocked          boolean NOT NULL DEFAULT false,
    -- Set while it is behind its lane in Kafka: where it goes on, and from which day.
    behind_mark      jsonb,
    behind_day       date,
    -- See HistoryKey.
    history_key      text NOT NULL,
    -- For a shard: a change.Shard, a chain.Binding, the day of its first content, and its rows in append mode.
    shard            text,
    joins            date,
    binding          jsonb,
    began            date,
    changes          bigint NOT NULL DEFAULT 0,
    UNIQUE (branch, name)
) WITH (fillfactor = 50);
CREATE INDEX ON cdcd.target (history_key);

-- A table that cdcd keeps. It has the id of the feed that created it.
CREATE TABLE cdcd.history (
    id            integer PRIMARY KEY,
    history_table text,
    -- A chain.History, and those parts of it that SQL needs.
    layout        jsonb,
    mode          text,
    first_day     date,
    kept_from     date,
    -- Set if the last inspection found part of it gone.
    damaged       boolean NOT NULL DEFAULT false,
    -- What its users should know or do, while it is kept up to date all the same.
    notice        text,
    history_key   text NOT NULL UNIQUE,
    live_from     date,
    -- The plain name of a merged history; NULL for any other.
    merged_name   text,
    -- It rises with each change of the layout, so that the other writers of a merged history notice.
    revision      bigint NOT NULL DEFAULT 0,
    -- The Order of the last step that dropped a merged history. Its row then stays, without a table.
    forgotten     bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);

-- The days on which a history's column had a name in a feed's source table.
CREATE TABLE cdcd.span (
    target        integer NOT NULL,
    number        integer NOT NULL,
    source_column text NOT NULL,
    column_name   text NOT NULL,
    valid_from    date NOT NULL,
    valid_to      date NOT NULL DEFAULT '9999-12-31'
);
CREATE INDEX ON cdcd.span (target);

-- The days that a feed could only approximate.
CREATE TABLE cdcd.gap (
    target       integer REFERENCES cdcd.target,
    first_day    date,
    last_day     date,
    reason       text,
    -- The day on which the stream contradicted the table, if that is the cause.
    contradicted date,
    -- Set if the cause is that the days lie between two imports.
    unimported   boolean NOT NULL DEFAULT false,
    PRIMARY KEY (target, first_day, last_day, reason)
);

-- Each day on which a history changed: its tally, and what a rewind to it needs. In a merged history, each applier
-- keeps the tally and the mark of all its shards under one of them.
CREATE TABLE cdcd.day (
    target integer REFERENCES cdcd.target,
    day    date,
    opened bigint NOT NULL DEFAULT 0,
    closed bigint NOT NULL DEFAULT 0,
    -- A point in Kafka before the day's first step.
    mark   jsonb,
    -- The layout, or a shard's binding, before the day, if the day changed it.
    layout jsonb,
    PRIMARY KEY (target, day)
) WITH (fillfactor = 70);

-- How far each feed is known to agree with its source.
CREATE TABLE cdcd.scrutiny (
    target         integer PRIMARY KEY REFERENCES cdcd.target,
    -- The day on which it was last read or verified.
    checked        date NOT NULL,
    -- The day on which the stream first contradicted it since then.
    contradicted   date,
    -- How often it has gone from checked to contradicted, and by how many rows in all.
    episodes       bigint NOT NULL DEFAULT 0,
    contradictions bigint NOT NULL DEFAULT 0
);

-- The periods in which a shard lacked a column that its versions may have a value for. Those of a day or a month
-- begin at midnight UTC. The views and functions beside a merged history read this with their caller's rights.
CREATE TABLE cdcd.absence (
    history integer,
    number  integer,
    shard   text COLLATE "C",
    periods tstzmultirange NOT NULL,
    PRIMARY KEY (history, number, shard)
);
GRANT SELECT ON cdcd.absence TO PUBLIC;

-- The days that have been imported into a merged history for one shard or, under the empty name, for all.
CREATE TABLE cdcd.imported (
    history integer,
    shard   text,
    days    datemultirange NOT NULL,
    PRIMARY KEY (history, shard)
);

-- The steps of the snapshots that are packed. See chain.Snapshot.
CREATE TABLE cdcd.piece (
    target integer,
    number bigint GENERATED ALWAYS AS IDENTITY,
    kind   text NOT NULL,
    rows   bytea NOT NULL,
    PRIMARY KEY (target, number)
);
ALTER TABLE cdcd.piece ALTER rows SET STORAGE EXTERNAL;

-- A publication of all tables covers these too, and they have no key.
ALTER TABLE cdcd.format REPLICA IDENTITY FULL;
ALTER TABLE cdcd.span REPLICA IDENTITY FULL;
