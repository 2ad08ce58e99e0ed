SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA app;
CREATE SCHEMA cdcd;
CREATE TYPE app.child_change AS (
	op text,
	id integer,
	t integer,
	valid_from date,
	valid_to date,
	is_current boolean,
	raw_values jsonb
);
CREATE TYPE app.t_change AS (
	op text,
	id integer,
	s text,
	d date,
	n numeric,
	valid_from date,
	valid_to date,
	is_current boolean,
	raw_values jsonb
);
SET default_tablespace = '';
CREATE TABLE app.child_his (
    id integer,
    t integer,
    valid_from date NOT NULL,
    valid_to date NOT NULL,
    is_current boolean NOT NULL,
    raw_values jsonb
)
PARTITION BY RANGE (valid_to);
ALTER TABLE ONLY app.child_his REPLICA IDENTITY FULL;
CREATE FUNCTION app.child_as_of(day date) RETURNS SETOF app.child_his
    LANGUAGE sql STABLE PARALLEL SAFE
    AS $_$SELECT o.*
FROM "app"."child_his" o
WHERE cdcd.begun($1, (SELECT known_from FROM cdcd.bounds WHERE target = 1)) AND o."valid_from" <= ($1) AND o."valid_to" > ($1)$_$;
CREATE FUNCTION app.child_changes(day date) RETURNS SETOF app.child_change
    LANGUAGE sql STABLE PARALLEL SAFE
    AS $_$SELECT CASE WHEN EXISTS (SELECT FROM "app"."child_his" c WHERE c."id" = o."id" AND c."valid_from" <= ($1 - 1) AND c."valid_to" > ($1 - 1) AND NOT c."valid_to" > ($1))
            THEN 'update' ELSE 'insert' END,
    o.*
FROM "app"."child_his" o
WHERE cdcd.begun($1, (SELECT known_from FROM cdcd.bounds WHERE target = 1)) AND o."valid_from" <= ($1) AND o."valid_to" > ($1) AND o."valid_from" > ($1 - 1)
UNION ALL
SELECT 'delete', c.*
FROM "app"."child_his" c
WHERE c."valid_from" <= ($1 - 1) AND c."valid_to" > ($1 - 1) AND NOT c."valid_to" > ($1)
    AND NOT EXISTS (SELECT FROM "app"."child_his" o WHERE c."id" = o."id" AND o."valid_from" <= ($1) AND o."valid_to" > ($1) AND o."valid_from" > ($1 - 1))$_$;
CREATE TABLE app.t_his (
    id integer,
    s text,
    d date,
    n numeric,
    valid_from date NOT NULL,
    valid_to date NOT NULL,
    is_current boolean NOT NULL,
    raw_values jsonb
)
PARTITION BY RANGE (valid_to);
ALTER TABLE ONLY app.t_his REPLICA IDENTITY FULL;
CREATE FUNCTION app.t_as_of(day date) RETURNS SETOF app.t_his
    LANGUAGE sql STABLE PARALLEL SAFE
    AS $_$SELECT o.*
FROM "app"."t_his" o
WHERE cdcd.begun($1, (SELECT known_from FROM cdcd.bounds WHERE target = 2)) AND o."valid_from" <= ($1) AND o."valid_to" > ($1)$_$;
CREATE FUNCTION app.t_changes(day date) RETURNS SETOF app.t_change
    LANGUAGE sql STABLE PARALLEL SAFE
    AS $_$SELECT CASE WHEN EXISTS (SELECT FROM "app"."t_his" c WHERE c."id" = o."id" AND c."valid_from" <= ($1 - 1) AND c."valid_to" > ($1 - 1) AND NOT c."valid_to" > ($1))
            THEN 'update' ELSE 'insert' END,
    o.*
FROM "app"."t_his" o
WHERE cdcd.begun($1, (SELECT known_from FROM cdcd.bounds WHERE target = 2)) AND o."valid_from" <= ($1) AND o."valid_to" > ($1) AND o."valid_from" > ($1 - 1)
UNION ALL
SELECT 'delete', c.*
FROM "app"."t_his" c
WHERE c."valid_from" <= ($1 - 1) AND c."valid_to" > ($1 - 1) AND NOT c."valid_to" > ($1)
    AND NOT EXISTS (SELECT FROM "app"."t_his" o WHERE c."id" = o."id" AND o."valid_from" <= ($1) AND o."valid_to" > ($1) AND o."valid_from" > ($1 - 1))$_$;
CREATE FUNCTION cdcd.begun(day date, known_from date) RETURNS boolean
    LANGUAGE plpgsql STABLE PARALLEL SAFE
    AS $$
BEGIN
    IF known_from IS NULL THEN
        RAISE 'the history holds no day yet' USING HINT = 'cdcd status shows how far its first load has come.';
    ELSIF day < known_from THEN
        RAISE 'the history begins on %, and does not hold %', known_from, day
            USING HINT = 'cdcd.histories has each first_day, and cdcd import puts earlier days in front.';
    END IF;
    RETURN true;
END $$;
CREATE FUNCTION cdcd.kept(day date, first_kept date) RETURNS boolean
    LANGUAGE plpgsql STABLE PARALLEL SAFE
    AS $$
BEGIN
    IF day < first_kept THEN
        RAISE 'history before % is no longer kept', first_kept USING HINT = 'See "keep:" in the configuration of cdcd.';
    END IF;
    RETURN true;
END $$;
CREATE FUNCTION cdcd.loaded(moment timestamp with time zone, known_from timestamp with time zone) RETURNS boolean
    LANGUAGE plpgsql STABLE PARALLEL SAFE
    AS $$
BEGIN
    IF moment < known_from THEN
        RAISE 'the history was first loaded at %, and does not hold %', known_from, moment;
    END IF;
    RETURN true;
END $$;
CREATE VIEW app.child_current WITH (security_invoker='false') AS
 SELECT o.id,
    o.t,
    o.valid_from,
    o.valid_to,
    o.is_current,
    o.raw_values
   FROM app.child_his o
  WHERE (o.valid_to >= '9999-12-31'::date);
SET default_table_access_method = heap;
CREATE TABLE cdcd.history (
    id integer NOT NULL,
    history_table text,
    layout jsonb,
    mode text,
    first_day date,
    kept_from date,
    damaged boolean DEFAULT false NOT NULL,
    notice text,
    history_key text NOT NULL,
    live_from date,
    merged_name text,
    revision bigint DEFAULT 0 NOT NULL,
    forgotten bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE cdcd.target (
    id integer NOT NULL,
    branch text NOT NULL,
    name text NOT NULL,
    lane integer NOT NULL,
    source_table text,
    state text DEFAULT 'loading'::text NOT NULL,
    reason text,
    unconfigured boolean DEFAULT false NOT NULL,
    complete_through date,
    created boolean DEFAULT false NOT NULL,
    rows_read bigint DEFAULT 0 NOT NULL,
    rows_estimate bigint DEFAULT 0 NOT NULL,
    read_began timestamp with time zone,
    waits boolean DEFAULT false NOT NULL,
    own_time timestamp with time zone,
    own_expires timestamp with time zone,
    snapshot jsonb,
    ticket bigint,
    parked_time timestamp with time zone,
    parked_expires timestamp with time zone,
    halted text,
    waiting text,
    blocked boolean DEFAULT false NOT NULL,
    behind_mark jsonb,
    behind_day date,
    history_key text NOT NULL,
    shard text,
    joins date,
    binding jsonb,
    began date,
    changes bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='50');
CREATE VIEW cdcd.bounds AS
 SELECT target.id AS target,
    target.complete_through,
        CASE
            WHEN (target.created AND (history.first_day IS NOT NULL)) THEN '-infinity'::date
            ELSE history.first_day
        END AS known_from
   FROM (cdcd.target
     JOIN cdcd.history USING (id));
CREATE VIEW app.child_recent WITH (security_invoker='false') AS
 SELECT h.id,
    h.t,
    h.valid_from,
    h.valid_to,
    h.is_current,
    h.raw_values
   FROM app.child_his h
  WHERE (h.valid_to > (( SELECT ((bounds.complete_through + 1) - 90)
           FROM cdcd.bounds
          WHERE (bounds.target = 1)) + 1));
CREATE VIEW app.t_current WITH (security_invoker='false') AS
 SELECT o.id,
    o.s,
    o.d,
    o.n,
    o.valid_from,
    o.valid_to,
    o.is_current,
    o.raw_values
   FROM app.t_his o
  WHERE (o.valid_to >= '9999-12-31'::date);
CREATE VIEW app.t_recent WITH (security_invoker='false') AS
 SELECT h.id,
    h.s,
    h.d,
    h.n,
    h.valid_from,
    h.valid_to,
    h.is_current,
    h.raw_values
   FROM app.t_his h
  WHERE (h.valid_to > (( SELECT ((bounds.complete_through + 1) - 90)
           FROM cdcd.bounds
          WHERE (bounds.target = 2)) + 1));
CREATE TABLE cdcd.absence (
    history integer NOT NULL,
    number integer NOT NULL,
    shard text NOT NULL COLLATE pg_catalog."C",
    periods tstzmultirange NOT NULL
);
CREATE TABLE cdcd.scrutiny (
    target integer NOT NULL,
    checked date NOT NULL,
    contradicted date,
    episodes bigint DEFAULT 0 NOT NULL,
    contradictions bigint DEFAULT 0 NOT NULL
);
CREATE VIEW cdcd.contradicted AS
 SELECT scrutiny.target,
    scrutiny.checked AS first_day,
    GREATEST((scrutiny.contradicted - 1), target.complete_through) AS last_day,
    'the source had changes that the binlog did not show'::text AS reason,
    scrutiny.contradicted
   FROM (cdcd.scrutiny
     JOIN cdcd.target ON ((target.id = scrutiny.target)))
  WHERE (scrutiny.contradicted IS NOT NULL);
CREATE TABLE cdcd.gap (
    target integer NOT NULL,
    first_day date NOT NULL,
    last_day date NOT NULL,
    reason text NOT NULL,
    contradicted date,
    unimported boolean DEFAULT false NOT NULL
);
CREATE VIEW cdcd.approximate AS
 SELECT gap.target,
    gap.first_day,
    gap.last_day,
    gap.reason
   FROM cdcd.gap
UNION ALL
 SELECT contradicted.target,
    contradicted.first_day,
    contradicted.last_day,
    contradicted.reason
   FROM cdcd.contradicted
  WHERE (contradicted.first_day <= contradicted.last_day)
UNION ALL
 SELECT t.id AS target,
    COALESCE(t.joins, history.live_from) AS first_day,
    (t.began - 1) AS last_day,
    'the shard could only be loaded as of a later day'::text AS reason
   FROM (cdcd.target t
     JOIN cdcd.history USING (history_key))
  WHERE ((t.began > COALESCE(t.joins, history.live_from)) AND ((t.joins IS NOT NULL) OR (NOT t.created)));
CREATE TABLE cdcd.source (
    pipeline text NOT NULL,
    name text NOT NULL,
    branch text,
    lanes integer DEFAULT 1 NOT NULL,
    configured boolean DEFAULT true NOT NULL,
    merges jsonb DEFAULT '{}'::jsonb NOT NULL
);
CREATE VIEW cdcd.condition AS
 SELECT t.id AS target,
    split_part(t.branch, '/'::text, 1) AS pipeline,
    NULLIF(s.name, ''::text) AS source,
    h.history_table,
        CASE
            WHEN (f.fault IS NULL) THEN t.state
            ELSE 'stopped'::text
        END AS state,
    NULLIF(concat_ws('; '::text, COALESCE(f.fault, t.waiting, t.reason,
        CASE
            WHEN (scrutiny.contradicted IS NOT NULL) THEN 'the binlog contradicts its history; cdcd run reads it again within a day, or run cdcd verify --repair'::text
            ELSE NULL::text
        END),
        CASE
            WHEN (f.fault IS NULL) THEN h.notice
            ELSE NULL::text
        END), ''::text) AS reason,
    COALESCE(scrutiny.contradictions, (0)::bigint) AS contradictions,
    ((f.fault IS NULL) AND (t.blocked OR t.waits)) AS waiting,
    ((s.configured IS FALSE) OR (t.unconfigured AND (f.fault IS NULL))) AS unconfigured,
    COALESCE(t.parked_time, t.own_time) AS own_time,
        CASE
            WHEN (t.parked_time IS NULL) THEN t.own_expires
            ELSE t.parked_expires
        END AS own_expires
   FROM (((cdcd.target t
     LEFT JOIN cdcd.scrutiny ON ((scrutiny.target = t.id)))
     LEFT JOIN cdcd.history h USING (history_key))
     LEFT JOIN cdcd.source s USING (branch)),
    LATERAL ( SELECT
                CASE
                    WHEN ((s.configured IS FALSE) AND ((t.state <> 'dropped'::text) OR (t.shard IS NULL))) THEN 'its source is no longer in the configuration; its history is kept, and it resumes if that is listed again'::text
                    WHEN (s.configured IS FALSE) THEN NULL::text
                    WHEN ((((t.binding -> 'History'::text))::integer <> h.id) OR ((t.binding IS NOT NULL) AND (h.history_table IS NULL))) THEN 'its history has been forgotten, and its source has yet to follow; if that lasts, run cdcd forget again'::text
                    ELSE t.halted
                END AS fault) f;
CREATE TABLE cdcd.span (
    target integer NOT NULL,
    number integer NOT NULL,
    source_column text NOT NULL,
    column_name text NOT NULL,
    valid_from date NOT NULL,
    valid_to date DEFAULT '9999-12-31'::date NOT NULL
);
ALTER TABLE ONLY cdcd.span REPLICA IDENTITY FULL;
CREATE VIEW cdcd.columns AS
 SELECT target.source_table,
    span.source_column,
    span.column_name,
    span.valid_from,
    span.valid_to,
    condition.history_table,
    condition.pipeline,
    condition.source,
    target.shard
   FROM ((cdcd.span
     JOIN cdcd.target ON ((target.id = span.target)))
     JOIN cdcd.condition USING (target));
CREATE TABLE cdcd.lane (
    branch text NOT NULL,
    lane integer NOT NULL,
    fence_token bigint DEFAULT 0 NOT NULL,
    mark jsonb,
    source_time timestamp with time zone,
    lag interval,
    expires timestamp with time zone,
    written timestamp with time zone,
    listed jsonb DEFAULT '{}'::jsonb NOT NULL
)
WITH (fillfactor='20');
CREATE VIEW cdcd.contributor AS
 SELECT t.history_key,
    COALESCE(t.shard, t.source_table) AS shard,
    c.source,
    c.state,
    COALESCE(t.complete_through, (t.joins - 1)) AS complete_through
   FROM (cdcd.target t
     JOIN cdcd.condition c ON ((c.target = t.id)))
  WHERE ((t.source_table IS NOT NULL) AND (NOT ((c.state = 'dropped'::text) AND (c.unconfigured OR (t.complete_through IS NULL)))) AND (NOT (c.unconfigured AND (t.began IS NULL))))
UNION ALL
 SELECT h.history_key,
    NULL::text AS shard,
    s.name AS source,
        CASE
            WHEN (listed.day IS NULL) THEN 'loading'::text
            ELSE 'dropped'::text
        END AS state,
    listed.day AS complete_through
   FROM ((((cdcd.history h
     JOIN cdcd.source s ON (((s.pipeline = split_part(h.history_key, '/'::text, 1)) AND s.configured)))
     JOIN LATERAL jsonb_each(s.merges) m(key, value) ON ((h.merged_name ~~* (m.value ->> 'like'::text))))
     CROSS JOIN LATERAL generate_series(0, (s.lanes - 1)) n(n))
     LEFT JOIN cdcd.lane l ON (((l.branch = s.branch) AND (l.lane = n.n)))),
    LATERAL ( SELECT GREATEST(((l.listed ->> m.key))::date, ((m.value ->> 'since'::text))::date) AS day) listed;
CREATE TABLE cdcd.day (
    target integer NOT NULL,
    day date NOT NULL,
    opened bigint DEFAULT 0 NOT NULL,
    closed bigint DEFAULT 0 NOT NULL,
    mark jsonb,
    layout jsonb
)
WITH (fillfactor='70');
CREATE TABLE cdcd.format (
    version integer NOT NULL
);
ALTER TABLE ONLY cdcd.format REPLICA IDENTITY FULL;
CREATE VIEW cdcd.gaps AS
 SELECT target.source_table,
    gap.first_day,
    gap.last_day,
    gap.reason,
    condition.history_table,
    condition.pipeline,
    condition.source,
    target.shard
   FROM ((cdcd.approximate gap
     JOIN cdcd.target ON ((target.id = gap.target)))
     JOIN cdcd.condition USING (target));
CREATE VIEW cdcd.tables AS
 SELECT target.source_table,
    c.history_table,
    c.state,
    c.reason,
    target.complete_through,
    c.pipeline,
    c.source,
    target.shard
   FROM (cdcd.target
     JOIN cdcd.condition c ON ((c.target = target.id)))
  WHERE (target.source_table IS NOT NULL);
CREATE VIEW cdcd.reader AS
 SELECT format.version AS format,
    (has_table_privilege(('cdcd.tables'::regclass)::oid, 'SELECT'::text) AND has_table_privilege(('cdcd.gaps'::regclass)::oid, 'SELECT'::text)) AS allowed
   FROM cdcd.format;
CREATE VIEW cdcd.lane_status WITH (security_barrier='true') AS
 SELECT split_part(lane.branch, '/'::text, 1) AS pipeline,
    lane.branch,
    lane.lane,
    (s.silence < '00:00:15'::interval) AS recent,
    lane.source_time,
    lane.expires,
    (lane.lag +
        CASE
            WHEN (s.silence < '00:00:15'::interval) THEN '00:00:00'::interval
            ELSE s.silence
        END) AS lag,
    ((((lane.source_time AT TIME ZONE 'UTC'::text) + lane.lag) + s.silence) AT TIME ZONE 'UTC'::text) AS source_now
   FROM cdcd.lane,
    LATERAL ( SELECT (now() - lane.written) AS silence) s
  WHERE ( SELECT reader.allowed
           FROM cdcd.reader);
CREATE VIEW cdcd.feed_status WITH (security_barrier='true') AS
 SELECT c.pipeline,
    t.branch,
    t.name,
    c.source,
    t.shard,
    t.source_table,
    h.history_table,
    h.mode,
    c.state,
    c.reason,
    t.complete_through,
    h.first_day,
    t.joins,
    (t.created AND (h.kept_from IS NULL)) AS created,
    c.unconfigured,
    h.damaged,
    c.waiting,
    (l.lag + GREATEST((l.source_time - c.own_time), '00:00:00'::interval)) AS lag,
    (
        CASE
            WHEN (c.own_time IS NULL) THEN l.expires
            ELSE c.own_expires
        END - l.source_now) AS expires_in,
    (c.own_time IS NOT NULL) AS apart,
    c.contradictions,
    t.rows_read,
    t.rows_estimate,
    t.read_began,
    ( SELECT COALESCE(jsonb_agg(to_jsonb(g.*) ORDER BY g.first_day), '[]'::jsonb) AS "coalesce"
           FROM cdcd.approximate g
          WHERE (g.target = t.id)) AS gaps
   FROM (((cdcd.target t
     LEFT JOIN cdcd.history h USING (history_key))
     LEFT JOIN cdcd.lane_status l USING (branch, lane))
     JOIN cdcd.condition c ON ((c.target = t.id)))
  WHERE ((t.source_table IS NOT NULL) AND ( SELECT reader.allowed
           FROM cdcd.reader));
CREATE VIEW cdcd.merged AS
 SELECT h.id,
    h.history_key,
    h.history_table,
    h.first_day,
    split_part(h.history_key, '/'::text, 1) AS pipeline,
    summed.state,
    summed.complete_through,
    summed.last_shard,
    summed.last_source
   FROM cdcd.history h,
    LATERAL ( SELECT
                CASE
                    WHEN bool_or((ranked.state = 'stopped'::text)) THEN 'stopped'::text
                    WHEN bool_or((ranked.state = 'loading'::text)) THEN 'loading'::text
                    WHEN bool_or((ranked.state = 'live'::text)) THEN 'live'::text
                    ELSE 'dropped'::text
                END AS state,
                CASE
                    WHEN (count(ranked.complete_through) = count(*)) THEN min(ranked.complete_through)
                    ELSE NULL::date
                END AS complete_through,
            min(ranked.shard) FILTER (WHERE (ranked.place = 1)) AS last_shard,
            min(ranked.source) FILTER (WHERE (ranked.place = 1)) AS last_source
           FROM ( SELECT c.history_key,
                    c.shard,
                    c.source,
                    c.state,
                    c.complete_through,
                    row_number() OVER (ORDER BY c.complete_through NULLS FIRST, (c.state <> 'stopped'::text), c.shard) AS place
                   FROM cdcd.contributor c
                  WHERE (c.history_key = h.history_key)) ranked) summed
  WHERE ((h.merged_name IS NOT NULL) AND (h.history_table IS NOT NULL));
CREATE VIEW cdcd.histories AS
 SELECT h.history_table,
    c.state,
    h.first_day,
    target.complete_through,
    c.pipeline
   FROM ((cdcd.target
     JOIN cdcd.history h USING (id))
     JOIN cdcd.condition c ON ((c.target = target.id)))
  WHERE (h.merged_name IS NULL)
UNION ALL
 SELECT merged.history_table,
    merged.state,
    merged.first_day,
    merged.complete_through,
    merged.pipeline
   FROM cdcd.merged;
CREATE TABLE cdcd.imported (
    history integer NOT NULL,
    shard text NOT NULL,
    days datemultirange NOT NULL
);
CREATE VIEW cdcd.merged_bounds AS
 SELECT h.id AS target,
    ( SELECT m.complete_through
           FROM cdcd.merged m
          WHERE (m.id = h.id)) AS complete_through,
        CASE
            WHEN ((h.first_day IS NULL) OR (EXISTS ( SELECT
               FROM cdcd.target t
              WHERE ((t.history_key = h.history_key) AND (NOT t.created) AND ((t.joins IS NULL) OR (t.joins <= h.live_from)))))) THEN h.first_day
            ELSE '-infinity'::date
        END AS known_from
   FROM cdcd.history h;
CREATE VIEW cdcd.merged_status WITH (security_barrier='true') AS
 SELECT m.pipeline,
    "substring"(m.history_key, ' (.*)'::text) AS name,
    m.history_table,
    m.state,
    m.first_day,
    m.complete_through,
    ((merged_bounds.known_from = '-infinity'::date) AND (h.kept_from IS NULL)) AS created,
    m.last_shard,
    m.last_source
   FROM ((cdcd.merged m
     JOIN cdcd.merged_bounds ON ((merged_bounds.target = m.id)))
     JOIN ( SELECT history.id,
            history.kept_from
           FROM cdcd.history) h USING (id))
  WHERE ( SELECT reader.allowed
           FROM cdcd.reader);
CREATE VIEW cdcd.outline WITH (security_barrier='true') AS
 SELECT history.history_key,
    history.id,
    jsonb_build_object('Open', (history.layout -> 'Open'::text), 'Live', (history.layout -> 'Live'::text), 'Columns', ( SELECT jsonb_agg(jsonb_build_object('Name', (stored.c -> 'Name'::text), 'Type', (stored.c -> 'Type'::text)) ORDER BY stored.n) AS jsonb_agg
           FROM jsonb_path_query(history.layout, '$."Columns"[*]'::jsonpath) WITH ORDINALITY stored(c, n)), 'Shape', jsonb_build_object('Key', (history.layout #> '{Shape,Key}'::text[]), 'Columns', ( SELECT jsonb_agg(jsonb_build_object('Name', (live.c -> 'Name'::text), 'Type', (live.c -> 'Type'::text)) ORDER BY live.n) AS jsonb_agg
           FROM jsonb_path_query(history.layout, '$."Shape"."Columns"[*]'::jsonpath) WITH ORDINALITY live(c, n)), 'Options', ( SELECT jsonb_object_agg(jsonb_each.key, jsonb_each.value) AS jsonb_object_agg
           FROM jsonb_each((history.layout #> '{Shape,Options}'::text[])) jsonb_each(key, value)
          WHERE (jsonb_each.key = ANY (ARRAY['Schema'::text, 'Table'::text, 'Mode'::text, 'Zone'::text, 'Grain'::text, 'Closed'::text, 'OpenEnd'::text, 'Names'::text]))))) AS layout
   FROM cdcd.history
  WHERE (((history.layout -> 'Shape'::text) <> 'null'::jsonb) AND ( SELECT reader.allowed
           FROM cdcd.reader));
CREATE TABLE cdcd.piece (
    target integer NOT NULL,
    number bigint NOT NULL,
    kind text NOT NULL,
    rows bytea NOT NULL
);
ALTER TABLE ONLY cdcd.piece ALTER COLUMN rows SET STORAGE EXTERNAL;
ALTER TABLE cdcd.piece ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME cdcd.piece_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE VIEW cdcd.source_status WITH (security_barrier='true') AS
 SELECT source.pipeline,
    source.name,
    source.branch,
    source.configured
   FROM cdcd.source
  WHERE ( SELECT reader.allowed
           FROM cdcd.reader);
CREATE TABLE cdcd.state (
    branch text NOT NULL,
    lane integer NOT NULL,
    key text NOT NULL,
    value bytea NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE cdcd.t1_open (
    id integer,
    t integer,
    valid_from date NOT NULL,
    valid_to date NOT NULL,
    is_current boolean NOT NULL,
    raw_values jsonb
)
WITH (fillfactor='75');
ALTER TABLE ONLY cdcd.t1_open REPLICA IDENTITY FULL;
CREATE TABLE cdcd.t2_202002 (
    id integer,
    s text,
    d date,
    n numeric,
    valid_from date NOT NULL,
    valid_to date NOT NULL,
    is_current boolean NOT NULL,
    raw_values jsonb
);
ALTER TABLE ONLY cdcd.t2_202002 REPLICA IDENTITY FULL;
CREATE TABLE cdcd.t2_open (
    id integer,
    s text,
    d date,
    n numeric,
    valid_from date NOT NULL,
    valid_to date NOT NULL,
    is_current boolean NOT NULL,
    raw_values jsonb
)
WITH (fillfactor='75');
ALTER TABLE ONLY cdcd.t2_open REPLICA IDENTITY FULL;
ALTER TABLE cdcd.target ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME cdcd.target_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE ONLY app.child_his ATTACH PARTITION cdcd.t1_open FOR VALUES FROM ('9999-12-31') TO (MAXVALUE);
ALTER TABLE ONLY app.t_his ATTACH PARTITION cdcd.t2_202002 FOR VALUES FROM ('2020-02-01') TO ('2020-03-01');
ALTER TABLE ONLY app.t_his ATTACH PARTITION cdcd.t2_open FOR VALUES FROM ('9999-12-31') TO (MAXVALUE);
INSERT INTO cdcd.day VALUES (2, '2020-02-27', 2, 0, '{"Seq": 0, "Batch": 0, "Epoch": 0, "Offset": 0, "Stream": 0}', NULL);
INSERT INTO cdcd.day VALUES (1, '2020-02-27', 2, 0, '{"Seq": 3, "Batch": 1, "Epoch": 1886477464867116, "Offset": 3, "Stream": 1886477464867116}', NULL);
INSERT INTO cdcd.day VALUES (2, '2020-02-28', 1, 1, '{"Seq": 4, "Batch": 2, "Epoch": 1886477464867116, "Offset": 4, "Stream": 1886477464867116}', NULL);
INSERT INTO cdcd.format VALUES (2);
INSERT INTO cdcd.history VALUES (1, 'app.child_his', '{"Op": "op", "Live": [0, 1], "Open": true, "Files": {"cdcd.t1_open": 16653}, "First": "2020-02-27", "Shape": {"Key": [0], "Columns": [{"ID": 1, "Fill": "AAAABAAAAAA=", "Name": "id", "Type": "integer"}, {"ID": 2, "Name": "t", "Type": "integer"}], "Lineage": "KZYO75M5SCIQ", "Options": {"Keep": 0, "Mode": "history", "Zone": "Asia/Shanghai", "Grain": "day", "Names": {"ValidTo": "valid_to", "IsCurrent": "is_current", "ValidFrom": "valid_from", "VersionID": ""}, "Table": "child_his", "Closed": false, "Recent": 90, "Schema": "app", "OpenEnd": "9999-12-31"}, "References": [[1]]}, "Months": null, "Columns": [{"Name": "id", "Type": "integer", "Number": 1, "Source": "id"}, {"Name": "t", "Type": "integer", "Number": 2, "Source": "t"}], "Indexes": [[1], [2]]}', 'history', '2020-02-27', NULL, false, NULL, 'default app.child_his', '2020-02-27', NULL, 4, 0);
INSERT INTO cdcd.history VALUES (2, 'app.t_his', '{"Op": "op", "Live": [0, 1, 2, 3], "Open": true, "Files": {"cdcd.t2_open": 16620, "cdcd.t2_202002": 16678}, "First": "2020-02-27", "Shape": {"Key": [0], "Columns": [{"ID": 1, "Fill": "AAAABAAAAAA=", "Name": "id", "Type": "integer"}, {"ID": 2, "Name": "s", "Type": "text"}, {"ID": 3, "Name": "d", "Type": "date"}, {"ID": 4, "Name": "n", "Type": "numeric", "Scale": 2}], "Lineage": "AU5DU2T46XNV", "Options": {"Keep": 0, "Mode": "history", "Zone": "Asia/Shanghai", "Grain": "day", "Names": {"ValidTo": "valid_to", "IsCurrent": "is_current", "ValidFrom": "valid_from", "VersionID": ""}, "Table": "t_his", "Closed": false, "Recent": 90, "Schema": "app", "OpenEnd": "9999-12-31"}}, "Months": ["2020-02-01"], "Columns": [{"Name": "id", "Type": "integer", "Number": 1, "Source": "id"}, {"Name": "s", "Type": "text", "Number": 2, "Source": "s"}, {"Name": "d", "Type": "date", "Number": 3, "Source": "d"}, {"Name": "n", "Type": "numeric", "Number": 4, "Source": "n"}], "Indexes": [[1]]}', 'history', '2020-02-27', NULL, false, NULL, 'default app.t_his', '2020-02-27', NULL, 6, 0);
INSERT INTO cdcd.lane VALUES ('default', 0, 5, '{"Seq": 3, "Batch": 3, "Epoch": 1886477465676566, "Offset": 8, "Stream": 1886477464867116}', '2020-02-28 15:51:00+00', '00:00:00.001', '2020-03-13 15:51:00+00', '2027-01-04 17:51:47.265443+00', '{}');
INSERT INTO cdcd.scrutiny VALUES (1, '2020-02-27', NULL, 0, 0);
INSERT INTO cdcd.scrutiny VALUES (2, '2020-02-27', NULL, 0, 0);
INSERT INTO cdcd.source VALUES ('default', '', 'default', 1, true, '{}');
INSERT INTO cdcd.span VALUES (2, 1, 'id', 'id', '2020-02-27', '9999-12-31');
INSERT INTO cdcd.span VALUES (2, 2, 's', 's', '2020-02-27', '9999-12-31');
INSERT INTO cdcd.span VALUES (2, 3, 'd', 'd', '2020-02-27', '9999-12-31');
INSERT INTO cdcd.span VALUES (2, 4, 'n', 'n', '2020-02-27', '9999-12-31');
INSERT INTO cdcd.span VALUES (1, 1, 'id', 'id', '2020-02-27', '9999-12-31');
INSERT INTO cdcd.span VALUES (1, 2, 't', 't', '2020-02-27', '9999-12-31');
INSERT INTO cdcd.state VALUES ('default', 0, 'source', '\x7b226e616d6573223a5b22225d2c226964656e74697479223a7b22696e7374616e6365223a2238323131613632312d303836372d313166322d386361392d3032666330303030303030312020766d203236333637202f746d702f63692f63312f2e736572766572732f72756e2d3932303239323331302f646174612f222c226e616d6573223a5b227365727665725f6964203236333637222c2238323131613632312d303836372d313166322d386361392d303266633030303030303031225d7d2c22766574746564223a747275657d');
INSERT INTO cdcd.state VALUES ('default', 0, 'catalog/12e91a3c7b711a4232559f82', '\x7b22446174616261736573223a7b22617070223a7b2243686172736574223a22757466386d6234222c22436f6c6c6174696f6e223a22757466386d62345f303930305f61695f6369227d7d2c22506965636573223a5b2270696563652f613238623935353263363064326662316565386231316166222c2270696563652f653366633464333438393263373836366563356661336266225d7d');
INSERT INTO cdcd.state VALUES ('default', 0, 'piece/a28b9552c60d2fb1ee8b11af', '\x5b7b224e616d65223a7b224461746162617365223a22617070222c225461626c65223a2274227d2c224c696e65616765223a22415535445532543436584e56222c22436f6c756d6e73223a5b7b224944223a312c224e616d65223a226964222c2254797065223a22696e74222c224c656e677468223a31302c22436f6e7374616e74223a747275652c2244656661756c74223a224d413d3d227d2c7b224944223a322c224e616d65223a2273222c2254797065223a2276617263686172222c224c656e677468223a392c224e756c6c61626c65223a747275652c2243686172736574223a22757466386d6234222c22436f6c6c6174696f6e223a22757466386d62345f303930305f61695f6369222c22436f6e7374616e74223a747275652c2244656661756c74223a6e756c6c7d2c7b224944223a332c224e616d65223a2264222c2254797065223a2264617465222c224e756c6c61626c65223a747275652c22436f6e7374616e74223a747275652c2244656661756c74223a6e756c6c7d2c7b224944223a342c224e616d65223a226e222c2254797065223a22646563696d616c222c224c656e677468223a352c225363616c65223a322c224e756c6c61626c65223a747275652c22436f6e7374616e74223a747275652c2244656661756c74223a6e756c6c7d5d2c224c6173744944223a342c2243686172736574223a22757466386d6234222c22436f6c6c6174696f6e223a22757466386d62345f303930305f61695f6369222c224b657973223a5b7b224e616d65223a225052494d415259222c22436f6c756d6e73223a5b315d7d5d7d5d');
INSERT INTO cdcd.state VALUES ('default', 0, 'table/app.t_his', '\x7b22546172676574223a226170702e745f686973222c22536f75726365223a7b224461746162617365223a22617070222c225461626c65223a2274227d2c224f7074696f6e73223a7b22536368656d61223a22617070222c225461626c65223a22745f686973222c224d6f6465223a22686973746f7279222c225a6f6e65223a22417369612f5368616e67686169222c22477261696e223a22646179222c22436c6f736564223a66616c73652c224f70656e456e64223a22393939392d31322d3331222c224e616d6573223a7b2256616c696446726f6d223a2276616c69645f66726f6d222c2256616c6964546f223a2276616c69645f746f222c22497343757272656e74223a2269735f63757272656e74222c2256657273696f6e4944223a22227d2c224b656570223a302c22526563656e74223a39307d2c224b6579223a6e756c6c2c224578636c756465223a6e756c6c2c2249676e6f7265223a6e756c6c2c2247726f7570223a302c22437572736f72223a302c224c6f61646564223a747275652c224669727374223a313538323736313630302c225368617065223a2236616338396366383134616563393434222c22537461747573223a7b22536f75726365223a226170702e74222c225374617465223a226c697665222c22436f6d706c657465223a22323032302d30322d3237227d2c2253747265616d6564223a313538323736313630317d');
INSERT INTO cdcd.state VALUES ('default', 0, 'head', '\x7b225a6f6e65223a22417369612f5368616e67686169222c22437572736f7273223a7b2230223a7b22506f736974696f6e223a7b22536572766572223a2238323131613632312d303836372d313166322d386361392d303266633030303030303031222c2246696c65223a2262696e6c6f672e303030303031222c224f6666736574223a323033322c225374616d70223a313739393038353130362c224754494473223a226d7973716c2038323131613632312d303836372d313166322d386361392d3032666330303030303030313a312d37227d2c2254696d65223a22323032302d30322d32385431303a35313a30302d30353a3030222c22436174616c6f67223a22636174616c6f672f313265393161336337623731316134323332353539663832227d7d2c224c617374437572736f72223a322c2247726f757073223a312c22466f726d6174223a322c2252656c61786564223a747275657d');
INSERT INTO cdcd.state VALUES ('default', 0, 'table/app.child_his', '\x7b22546172676574223a226170702e6368696c645f686973222c22536f75726365223a7b224461746162617365223a22617070222c225461626c65223a226368696c64227d2c224f7074696f6e73223a7b22536368656d61223a22617070222c225461626c65223a226368696c645f686973222c224d6f6465223a22686973746f7279222c225a6f6e65223a22417369612f5368616e67686169222c22477261696e223a22646179222c22436c6f736564223a66616c73652c224f70656e456e64223a22393939392d31322d3331222c224e616d6573223a7b2256616c696446726f6d223a2276616c69645f66726f6d222c2256616c6964546f223a2276616c69645f746f222c22497343757272656e74223a2269735f63757272656e74222c2256657273696f6e4944223a22227d2c224b656570223a302c22526563656e74223a39307d2c224b6579223a6e756c6c2c224578636c756465223a6e756c6c2c2249676e6f7265223a6e756c6c2c2247726f7570223a302c22437572736f72223a302c224c6f61646564223a747275652c224669727374223a313538323736313630302c225368617065223a2239376130623036353530613363366330222c22537461747573223a7b22536f75726365223a226170702e6368696c64222c225374617465223a226c697665222c22436f6d706c657465223a22323032302d30322d3237227d2c2253747265616d6564223a313538323736313630317d');
INSERT INTO cdcd.state VALUES ('default', 0, 'piece/e3fc4d34892c7866ec5fa3bf', '\x5b7b224e616d65223a7b224461746162617365223a22617070222c225461626c65223a226368696c64227d2c224c696e65616765223a224b5a594f37354d3553434951222c22436f6c756d6e73223a5b7b224944223a312c224e616d65223a226964222c2254797065223a22696e74222c224c656e677468223a31302c22436f6e7374616e74223a747275652c2244656661756c74223a224d413d3d227d2c7b224944223a322c224e616d65223a2274222c2254797065223a22696e74222c224c656e677468223a31302c224e756c6c61626c65223a747275652c22436f6e7374616e74223a747275652c2244656661756c74223a6e756c6c7d5d2c224c6173744944223a322c2243686172736574223a22757466386d6234222c22436f6c6c6174696f6e223a22757466386d62345f303930305f61695f6369222c224b657973223a5b7b224e616d65223a225052494d415259222c22436f6c756d6e73223a5b315d7d5d2c22466f726569676e4b657973223a5b7b224e616d65223a226368696c645f6962666b5f31222c22436f6c756d6e73223a5b325d2c22506172656e74223a7b224461746162617365223a22617070222c225461626c65223a2274227d2c22506172656e74436f6c756d6e73223a5b226964225d2c224f6e44656c657465223a2263617363616465222c224f6e557064617465223a22227d5d7d5d');
INSERT INTO cdcd.state VALUES ('default', 0, 'privacy', '\x7b7d');
INSERT INTO cdcd.state VALUES ('default', 0, 'marks', '\x5b7b22446179223a313538323834383030302c22437572736f72223a7b22506f736974696f6e223a7b22536572766572223a2238323131613632312d303836372d313166322d386361392d303266633030303030303031222c2246696c65223a2262696e6c6f672e303030303031222c224f6666736574223a313730312c225374616d70223a313739393038353130362c224754494473223a226d7973716c2038323131613632312d303836372d313166322d386361392d3032666330303030303030313a312d36227d2c2254696d65223a22323032302d30322d32365431363a30313a30305a222c22436174616c6f67223a22636174616c6f672f313265393161336337623731316134323332353539663832227d7d5d');
INSERT INTO cdcd.t1_open VALUES (1, 1, '2020-02-27', '9999-12-31', true, NULL);
INSERT INTO cdcd.t1_open VALUES (2, 2, '2020-02-27', '9999-12-31', true, NULL);
INSERT INTO cdcd.t2_202002 VALUES (2, NULL, NULL, 2.00, '2020-02-27', '2020-02-28', false, NULL);
INSERT INTO cdcd.t2_open VALUES (1, '链', NULL, 1.25, '2020-02-27', '9999-12-31', true, '{"d": "0000-00-00"}');
INSERT INTO cdcd.t2_open VALUES (2, 'b', NULL, 2.00, '2020-02-28', '9999-12-31', true, NULL);
INSERT INTO cdcd.target OVERRIDING SYSTEM VALUE VALUES (1, 'default', 'app.child_his', 0, 'app.child', 'live', NULL, false, '2020-02-27', false, 0, 0, NULL, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, 'default app.child_his', NULL, NULL, NULL, NULL, 0);
INSERT INTO cdcd.target OVERRIDING SYSTEM VALUE VALUES (2, 'default', 'app.t_his', 0, 'app.t', 'live', NULL, false, '2020-02-27', false, 0, 0, NULL, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, 'default app.t_his', NULL, NULL, NULL, NULL, 0);
SELECT pg_catalog.setval('cdcd.piece_number_seq', 1, false);
SELECT pg_catalog.setval('cdcd.target_id_seq', 2, true);
ALTER TABLE ONLY cdcd.absence
    ADD CONSTRAINT absence_pkey PRIMARY KEY (history, number, shard);
ALTER TABLE ONLY cdcd.day
    ADD CONSTRAINT day_pkey PRIMARY KEY (target, day);
ALTER TABLE ONLY cdcd.gap
    ADD CONSTRAINT gap_pkey PRIMARY KEY (target, first_day, last_day, reason);
ALTER TABLE ONLY cdcd.history
    ADD CONSTRAINT history_history_key_key UNIQUE (history_key);
ALTER TABLE ONLY cdcd.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (id);
ALTER TABLE ONLY cdcd.imported
    ADD CONSTRAINT imported_pkey PRIMARY KEY (history, shard);
ALTER TABLE ONLY cdcd.lane
    ADD CONSTRAINT lane_pkey PRIMARY KEY (branch, lane);
ALTER TABLE ONLY cdcd.piece
    ADD CONSTRAINT piece_pkey PRIMARY KEY (target, number);
ALTER TABLE ONLY cdcd.scrutiny
    ADD CONSTRAINT scrutiny_pkey PRIMARY KEY (target);
ALTER TABLE ONLY cdcd.source
    ADD CONSTRAINT source_branch_key UNIQUE (branch);
ALTER TABLE ONLY cdcd.source
    ADD CONSTRAINT source_pkey PRIMARY KEY (pipeline, name);
ALTER TABLE ONLY cdcd.state
    ADD CONSTRAINT state_pkey PRIMARY KEY (branch, lane, key);
ALTER TABLE ONLY cdcd.target
    ADD CONSTRAINT target_branch_name_key UNIQUE (branch, name);
ALTER TABLE ONLY cdcd.target
    ADD CONSTRAINT target_pkey PRIMARY KEY (id);
CREATE UNIQUE INDEX cdcd_t1_0 ON cdcd.t1_open USING btree (id);
CREATE INDEX cdcd_t1_1 ON cdcd.t1_open USING btree (t);
CREATE UNIQUE INDEX cdcd_t2_0 ON cdcd.t2_open USING btree (id);
CREATE INDEX span_target_idx ON cdcd.span USING btree (target);
CREATE INDEX t2_202002_key ON cdcd.t2_202002 USING btree (id);
CREATE INDEX target_history_key_idx ON cdcd.target USING btree (history_key);
ALTER TABLE ONLY cdcd.day
    ADD CONSTRAINT day_target_fkey FOREIGN KEY (target) REFERENCES cdcd.target(id);
ALTER TABLE ONLY cdcd.gap
    ADD CONSTRAINT gap_target_fkey FOREIGN KEY (target) REFERENCES cdcd.target(id);
ALTER TABLE ONLY cdcd.scrutiny
    ADD CONSTRAINT scrutiny_target_fkey FOREIGN KEY (target) REFERENCES cdcd.target(id);
GRANT USAGE ON SCHEMA cdcd TO PUBLIC;
GRANT SELECT ON TABLE cdcd.bounds TO PUBLIC;
GRANT SELECT ON TABLE cdcd.absence TO PUBLIC;
GRANT SELECT ON TABLE cdcd.reader TO PUBLIC;
GRANT SELECT ON TABLE cdcd.lane_status TO PUBLIC;
GRANT SELECT ON TABLE cdcd.feed_status TO PUBLIC;
GRANT SELECT ON TABLE cdcd.merged_bounds TO PUBLIC;
GRANT SELECT ON TABLE cdcd.merged_status TO PUBLIC;
GRANT SELECT ON TABLE cdcd.outline TO PUBLIC;
GRANT SELECT ON TABLE cdcd.source_status TO PUBLIC;
