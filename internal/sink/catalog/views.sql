-- The views and functions over the tables in catalog.sql. An upgrade replaces them, and keeps their grants.

-- A table that the stream has contradicted is approximate from its last check on, until it is read again.
CREATE OR REPLACE VIEW cdcd.contradicted AS
SELECT target, checked AS first_day, greatest(contradicted - 1, complete_through) AS last_day,
       'the source had changes that the binlog did not show'::text AS reason, contradicted
FROM cdcd.scrutiny JOIN cdcd.target ON id = target WHERE contradicted IS NOT NULL;

CREATE OR REPLACE VIEW cdcd.approximate AS
SELECT target, first_day, last_day, reason FROM cdcd.gap
UNION ALL
SELECT target, first_day, last_day, reason FROM cdcd.contradicted WHERE first_day <= last_day
UNION ALL
-- A merged history begins with its earliest shard, and lacks any other until that has been loaded.
SELECT t.id, coalesce(joins, live_from), began - 1, 'the shard could only be loaded as of a later day'
FROM cdcd.target t JOIN cdcd.history USING (history_key)
WHERE began > coalesce(joins, live_from) AND (joins IS NOT NULL OR NOT created);

-- Each feed, with what the sink knows laid over what capture has reported.
CREATE OR REPLACE VIEW cdcd.condition AS
SELECT t.id AS target, split_part(t.branch, '/', 1) AS pipeline, nullif(s.name, '') AS source, h.history_table,
       CASE WHEN fault IS NULL THEN state ELSE 'stopped' END AS state,
       nullif(concat_ws('; ', coalesce(fault, waiting, reason, CASE WHEN contradicted IS NOT NULL THEN
           'the binlog contradicts its history; cdcd run reads it again within a day, or run cdcd verify --repair'
       END), CASE WHEN fault IS NULL THEN notice END), '') AS reason,
       coalesce(contradictions, 0) AS contradictions,
       fault IS NULL AND (blocked OR waits) AS waiting,
       s.configured IS FALSE OR unconfigured AND fault IS NULL AS unconfigured,
       -- These two are NULL for a feed that is where its lane is.
       coalesce(parked_time, own_time) AS own_time,
       CASE WHEN parked_time IS NULL THEN own_expires ELSE parked_expires END AS own_expires
FROM cdcd.target t
LEFT JOIN cdcd.scrutiny ON target = t.id
LEFT JOIN cdcd.history h USING (history_key)
LEFT JOIN cdcd.source s USING (branch),
LATERAL (SELECT CASE
    WHEN s.configured IS FALSE AND (state <> 'dropped' OR shard IS NULL)
        THEN 'its source is no longer in the configuration; its history is kept, and it resumes if that is listed again'
    WHEN s.configured IS FALSE THEN NULL
    WHEN (binding -> 'History')::int <> h.id OR binding IS NOT NULL AND h.history_table IS NULL
        THEN 'its history has been forgotten, and its source has yet to follow; if that lasts, run cdcd forget again'
    ELSE halted END AS fault) f;

-- What the days of a merged history wait for: its shards, and the sources that may yet turn out to have another.
CREATE OR REPLACE VIEW cdcd.contributor AS
SELECT history_key, coalesce(shard, source_table) AS shard, source, c.state,
       coalesce(complete_through, joins - 1) AS complete_through
FROM cdcd.target t JOIN cdcd.condition c ON target = id
-- A shard that has closed its chains counts only while it could open them again.
WHERE source_table IS NOT NULL AND NOT (c.state = 'dropped' AND (c.unconfigured OR complete_through IS NULL))
    AND NOT (c.unconfigured AND began IS NULL)
UNION ALL
SELECT h.history_key, NULL, s.name, CASE WHEN day IS NULL THEN 'loading' ELSE 'dropped' END, day
FROM cdcd.history h
JOIN cdcd.source s ON s.pipeline = split_part(h.history_key, '/', 1) AND s.configured
JOIN LATERAL jsonb_each(s.merges) m ON h.merged_name ILIKE m.value ->> 'like'
CROSS JOIN generate_series(0, s.lanes - 1) n
LEFT JOIN cdcd.lane l ON (l.branch, l.lane) = (s.branch, n),
LATERAL (SELECT greatest((l.listed ->> m.key)::date, (m.value ->> 'since')::date) AS day) listed;

-- Each merged history, with the least complete day of its contributors, and the one that has it.
CREATE OR REPLACE VIEW cdcd.merged AS
SELECT id, history_key, history_table, first_day, split_part(history_key, '/', 1) AS pipeline, state, complete_through,
       last_shard, last_source
FROM cdcd.history h, LATERAL (
    SELECT CASE WHEN bool_or(state = 'stopped') THEN 'stopped' WHEN bool_or(state = 'loading') THEN 'loading'
                WHEN bool_or(state = 'live') THEN 'live' ELSE 'dropped' END AS state,
           CASE WHEN count(complete_through) = count(*) THEN min(complete_through) END AS complete_through,
           min(shard) FILTER (WHERE place = 1) AS last_shard, min(source) FILTER (WHERE place = 1) AS last_source
    FROM (
        SELECT *, row_number() OVER (ORDER BY complete_through NULLS FIRST, state <> 'stopped', shard) AS place
        FROM cdcd.contributor c WHERE c.history_key = h.history_key) ranked) summed
WHERE merged_name IS NOT NULL AND history_table IS NOT NULL;

-- The views and functions beside each history read one of these two with their caller's rights and snapshot.
CREATE OR REPLACE VIEW cdcd.bounds AS
SELECT id AS target, complete_through,
       CASE WHEN created AND first_day IS NOT NULL THEN '-infinity' ELSE first_day END AS known_from
FROM cdcd.target JOIN cdcd.history USING (id);

CREATE OR REPLACE VIEW cdcd.merged_bounds AS
SELECT id AS target, (SELECT complete_through FROM cdcd.merged m WHERE m.id = h.id) AS complete_through,
       CASE WHEN first_day IS NULL OR EXISTS (
               SELECT FROM cdcd.target t
               WHERE t.history_key = h.history_key AND NOT created AND (joins IS NULL OR joins <= live_from))
           THEN first_day ELSE '-infinity' END AS known_from
FROM cdcd.history h;

GRANT SELECT ON cdcd.bounds, cdcd.merged_bounds TO PUBLIC;

-- The next four views are for users.

CREATE OR REPLACE VIEW cdcd.tables AS
SELECT source_table, history_table, c.state, c.reason, complete_through, pipeline, source, shard
FROM cdcd.target JOIN cdcd.condition c ON target = id
WHERE source_table IS NOT NULL;

CREATE OR REPLACE VIEW cdcd.histories AS
SELECT h.history_table, c.state, first_day, complete_through, pipeline
FROM cdcd.target JOIN cdcd.history h USING (id) JOIN cdcd.condition c ON target = id
WHERE merged_name IS NULL
UNION ALL
SELECT history_table, state, first_day, complete_through, pipeline FROM cdcd.merged;

CREATE OR REPLACE VIEW cdcd.columns AS
SELECT source_table, source_column, column_name, valid_from, valid_to, history_table, pipeline, source, shard
FROM cdcd.span JOIN cdcd.target ON id = target JOIN cdcd.condition USING (target);

CREATE OR REPLACE VIEW cdcd.gaps AS
SELECT source_table, gap.first_day, last_day, gap.reason, history_table, pipeline, source, shard
FROM cdcd.approximate gap JOIN cdcd.target ON id = target JOIN cdcd.condition USING (target);

-- The next views are for status, wait and show. So that one documented grant serves them, they are public, and empty
-- for a role that may not read cdcd.tables and cdcd.gaps. They hold nothing of capture's state, and of a layout only
-- names and types, which PostgreSQL's own catalog shows to anyone.

-- Every later format keeps this view, so that a reader of this release can refuse it.
CREATE OR REPLACE VIEW cdcd.reader AS
SELECT version AS format,
       has_table_privilege('cdcd.tables'::regclass, 'SELECT') AND has_table_privilege('cdcd.gaps'::regclass, 'SELECT')
           AS allowed
FROM cdcd.format;

-- An idle daemon writes every few seconds, so only a longer silence counts as lag. source_now is the source's clock.
CREATE OR REPLACE VIEW cdcd.lane_status WITH (security_barrier) AS
SELECT split_part(branch, '/', 1) AS pipeline, branch, lane, silence < '15s' AS recent, source_time, expires,
       lag + CASE WHEN silence < '15s' THEN '0' ELSE silence END AS lag,
       (source_time AT TIME ZONE 'UTC' + lag + silence) AT TIME ZONE 'UTC' AS source_now
FROM cdcd.lane, LATERAL (SELECT now() - written AS silence) s
WHERE (SELECT allowed FROM cdcd.reader);

CREATE OR REPLACE VIEW cdcd.source_status WITH (security_barrier) AS
SELECT pipeline, name, branch, configured FROM cdcd.source WHERE (SELECT allowed FROM cdcd.reader);

CREATE OR REPLACE VIEW cdcd.merged_status WITH (security_barrier) AS
SELECT pipeline, substring(history_key FROM ' (.*)') AS name, history_table, state, m.first_day, m.complete_through,
       known_from = '-infinity' AND kept_from IS NULL AS created, last_shard, last_source
FROM cdcd.merged m
JOIN cdcd.merged_bounds ON target = m.id
JOIN (SELECT id, kept_from FROM cdcd.history) h USING (id)
WHERE (SELECT allowed FROM cdcd.reader);

CREATE OR REPLACE VIEW cdcd.feed_status WITH (security_barrier) AS
SELECT c.pipeline, branch, name, source, shard, source_table, h.history_table, mode, c.state, c.reason, complete_through,
       first_day, joins, created AND kept_from IS NULL AS created, c.unconfigured, damaged, c.waiting,
       l.lag + greatest(l.source_time - c.own_time, '0') AS lag,
       CASE WHEN c.own_time IS NULL THEN l.expires ELSE c.own_expires END - l.source_now AS expires_in,
       c.own_time IS NOT NULL AS apart, contradictions, rows_read, rows_estimate, read_began,
       (SELECT coalesce(jsonb_agg(to_jsonb(g) ORDER BY first_day), '[]') FROM cdcd.approximate g WHERE g.target = t.id)
           AS gaps
FROM cdcd.target t
LEFT JOIN cdcd.history h USING (history_key)
LEFT JOIN cdcd.lane_status l USING (branch, lane)
JOIN cdcd.condition c ON c.target = t.id
WHERE source_table IS NOT NULL AND (SELECT allowed FROM cdcd.reader);

-- A chain.History, cut down to what a query for one key needs.
CREATE OR REPLACE VIEW cdcd.outline WITH (security_barrier) AS
SELECT history_key, id, jsonb_build_object(
    'Open', layout -> 'Open',
    'Live', layout -> 'Live',
    'Columns', (SELECT jsonb_agg(jsonb_build_object('Name', c -> 'Name', 'Type', c -> 'Type') ORDER BY n)
                FROM jsonb_path_query(layout, '$.Columns[*]') WITH ORDINALITY stored (c, n)),
    'Shape', jsonb_build_object(
        'Key', layout #> '{Shape,Key}',
        'Columns', (SELECT jsonb_agg(jsonb_build_object('Name', c -> 'Name', 'Type', c -> 'Type') ORDER BY n)
                    FROM jsonb_path_query(layout, '$.Shape.Columns[*]') WITH ORDINALITY live (c, n)),
        'Options', (SELECT jsonb_object_agg(key, value) FROM jsonb_each(layout #> '{Shape,Options}')
                    WHERE key IN ('Schema', 'Table', 'Mode', 'Zone', 'Grain', 'Closed', 'OpenEnd', 'Names')))) AS layout
FROM cdcd.history
WHERE layout -> 'Shape' <> 'null' AND (SELECT allowed FROM cdcd.reader);

GRANT SELECT ON cdcd.reader, cdcd.lane_status, cdcd.source_status, cdcd.merged_status, cdcd.feed_status, cdcd.outline
    TO PUBLIC;

-- Lets a query through only if the versions that it needs are still kept.
CREATE OR REPLACE FUNCTION cdcd.kept(day date, first_kept date) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF day < first_kept THEN
        RAISE 'history before % is no longer kept', first_kept USING HINT = 'See "keep:" in the configuration of cdcd.';
    END IF;
    RETURN true;
END $$;

-- Lets a query through only if the history reaches back to its day.
CREATE OR REPLACE FUNCTION cdcd.begun(day date, known_from date) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF known_from IS NULL THEN
        RAISE 'the history holds no day yet' USING HINT = 'cdcd status shows how far its first load has come.';
    ELSIF day < known_from THEN
        RAISE 'the history begins on %, and does not hold %', known_from, day
            USING HINT = 'cdcd.histories has each first_day, and cdcd import puts earlier days in front.';
    END IF;
    RETURN true;
END $$;

-- Lets a query through unless its moment is before the first load.
CREATE OR REPLACE FUNCTION cdcd.loaded(moment timestamptz, known_from timestamptz) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF moment < known_from THEN
        RAISE 'the history was first loaded at %, and does not hold %', known_from, moment;
    END IF;
    RETURN true;
END $$;
