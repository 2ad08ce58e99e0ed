-- Close
WITH gone AS (
    DELETE FROM cdcd.t1_open o
    USING pg_temp.cdcd_stage_80f981eac673ccc2 s
    WHERE s.op = 2 AND o."id" = ANY (ARRAY[s.c1]) AND o."shard" = s.c4
    RETURNING s.number AS "cdcd key before", o.*),
closed AS (
    INSERT INTO cdcd.t1_202603 ("shard", "id", "name", "balance", raw_values, "valid_from", "valid_to", "is_current")
    SELECT "shard", "id", "name", "balance", raw_values, "valid_from", '2026-03-01'::date, false
    FROM gone
    WHERE "valid_from" < '2026-03-01'::date)
SELECT count(*), count(*) FILTER (WHERE "valid_from" < '2026-03-01'::date), count(*) FILTER (WHERE "cdcd key before" = 1), count(*) FILTER (WHERE "cdcd key before" = 2)
FROM gone;

-- Close old and open new
WITH replaced AS (
    UPDATE cdcd.t1_open o
    SET "name" = s.c2, "balance" = s.c3, raw_values = s.raw_values,
        "valid_from" = greatest(o."valid_from", '2026-03-01'::date)
    FROM pg_temp.cdcd_stage_80f981eac673ccc2 s
    WHERE s.op <> 2 AND o."id" = ANY (ARRAY[s.c1]) AND o."shard" = s.c4
        AND (o."balance" IS DISTINCT FROM s.c3 OR o."name" IS DISTINCT FROM s.c2 OR o.raw_values IS DISTINCT FROM s.raw_values)
    RETURNING old."valid_from" < '2026-03-01'::date AS "cdcd closes", s.number AS "cdcd key before", old.*),
closed AS (
    INSERT INTO cdcd.t1_202603 ("shard", "id", "name", "balance", raw_values, "valid_from", "valid_to", "is_current")
    SELECT "shard", "id", "name", "balance", raw_values, "valid_from", '2026-03-01'::date, false
    FROM replaced
    WHERE "cdcd closes")
SELECT count(*), count(*) FILTER (WHERE "cdcd closes"), count(*) FILTER (WHERE "cdcd key before" = 1), count(*) FILTER (WHERE "cdcd key before" = 2)
FROM replaced;

-- Reopen
WITH undone AS (
    SELECT o.ctid AS opened, c.ctid AS closed
    FROM pg_temp.cdcd_stage_80f981eac673ccc2 s
    JOIN cdcd.t1_open o ON o."id" = ANY (ARRAY[s.c1]) AND o."shard" = s.c4,
    LATERAL (
        SELECT ctid
        FROM cdcd.t1_202603 c
        WHERE c."id" = o."id" AND c."shard" = o."shard" AND c."valid_to" = '2026-03-01'::date AND NOT (c."balance" IS DISTINCT FROM o."balance" OR c."name" IS DISTINCT FROM o."name" OR c.raw_values IS DISTINCT FROM o.raw_values)
        LIMIT 1) c
    WHERE s.op <> 2 AND o."valid_from" = '2026-03-01'::date),
earlier AS (
    DELETE FROM cdcd.t1_202603 c
    USING undone
    WHERE c.ctid = undone.closed
    RETURNING undone.opened AS "cdcd opened", c.*)
UPDATE cdcd.t1_open o
SET ("shard", "id", "name", "balance", raw_values, "valid_from") = (c."shard", c."id", c."name", c."balance", c.raw_values, c."valid_from")
FROM earlier c
WHERE o.ctid = c."cdcd opened";

-- New keys
INSERT INTO cdcd.t1_open ("id", "name", "balance", "shard", raw_values, "valid_from", "valid_to", "is_current")
SELECT s.c1, s.c2, s.c3, s.c4, s.raw_values, '2026-03-01'::date, '9999-12-31'::date, true
FROM pg_temp.cdcd_stage_80f981eac673ccc2 s
WHERE s.op <> 2 AND NOT EXISTS (SELECT FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."shard" = s.c4 OFFSET 0);
INSERT INTO cdcd.t1_open ("id", "name", "balance", "shard", raw_values, "valid_from", "valid_to", "is_current")
SELECT s.c1, s.c2, s.c3, s.c4, s.raw_values, '2026-03-01'::date, '9999-12-31'::date, true
FROM pg_temp.cdcd_stage_80f981eac673ccc2 s
WHERE s.op <> 2 AND NOT EXISTS (SELECT FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."shard" = s.c4 OFFSET 0) AND s.number = 1;
INSERT INTO cdcd.t1_open ("id", "name", "balance", "shard", raw_values, "valid_from", "valid_to", "is_current")
SELECT s.c1, s.c2, s.c3, s.c4, s.raw_values, '2026-03-01'::date, '9999-12-31'::date, true
FROM pg_temp.cdcd_stage_80f981eac673ccc2 s
WHERE s.op <> 2 AND NOT EXISTS (SELECT FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."shard" = s.c4 OFFSET 0) AND s.number <> 1;

-- Truncate
WITH gone AS (
    DELETE FROM cdcd.t1_open o
    RETURNING 0 AS "cdcd key before", o.*),
closed AS (
    INSERT INTO cdcd.t1_202603 ("shard", "id", "name", "balance", raw_values, "valid_from", "valid_to", "is_current")
    SELECT "shard", "id", "name", "balance", raw_values, "valid_from", '2026-03-01'::date, false
    FROM gone
    WHERE "valid_from" < '2026-03-01'::date)
SELECT count(*), count(*) FILTER (WHERE "valid_from" < '2026-03-01'::date), count(*) FILTER (WHERE "cdcd key before" = 1), count(*) FILTER (WHERE "cdcd key before" = 2)
FROM gone;

-- Old minus new
WITH gone AS (
    DELETE FROM cdcd.t1_open o
    WHERE NOT EXISTS (SELECT FROM snapshot s WHERE o."id" = s.c1 AND o."shard" = s.c4 AND NOT (o."balance" IS DISTINCT FROM s.c3 OR o."name" IS DISTINCT FROM s.c2 OR o.raw_values IS DISTINCT FROM s.raw_values))
    RETURNING 0 AS "cdcd key before", o.*),
closed AS (
    INSERT INTO cdcd.t1_202603 ("shard", "id", "name", "balance", raw_values, "valid_from", "valid_to", "is_current")
    SELECT "shard", "id", "name", "balance", raw_values, "valid_from", '2026-03-01'::date, false
    FROM gone
    WHERE "valid_from" < '2026-03-01'::date)
SELECT count(*), count(*) FILTER (WHERE "valid_from" < '2026-03-01'::date), count(*) FILTER (WHERE "cdcd key before" = 1), count(*) FILTER (WHERE "cdcd key before" = 2)
FROM gone;
WITH gone AS (
    DELETE FROM cdcd.t1_open o
    USING cdcd.t1_open other
    WHERE other."id" = o."id" AND other."shard" = o."shard" AND other.ctid < o.ctid
    RETURNING 0 AS "cdcd key before", o.*),
closed AS (
    INSERT INTO cdcd.t1_202603 ("shard", "id", "name", "balance", raw_values, "valid_from", "valid_to", "is_current")
    SELECT "shard", "id", "name", "balance", raw_values, "valid_from", '2026-03-01'::date, false
    FROM gone
    WHERE "valid_from" < '2026-03-01'::date)
SELECT count(*), count(*) FILTER (WHERE "valid_from" < '2026-03-01'::date), count(*) FILTER (WHERE "cdcd key before" = 1), count(*) FILTER (WHERE "cdcd key before" = 2)
FROM gone;

-- First load
INSERT INTO cdcd.t1_open ("id", "name", "balance", "shard", raw_values, "valid_from", "valid_to", "is_current")
SELECT s.c1, s.c2, s.c3, s.c4, s.raw_values, '2026-03-01'::date, '9999-12-31'::date, true
FROM snapshot s;

-- The stage
CREATE TEMPORARY TABLE pg_temp.cdcd_stage_80f981eac673ccc2 (c1 integer, c2 text, c3 integer, c4 text, raw_values jsonb, op smallint, number bigint);
COPY pg_temp.cdcd_stage_80f981eac673ccc2 (c1, c2, c3, c4, raw_values, op, number);
WITH samples AS (DELETE FROM pg_temp.cdcd_stage_80f981eac673ccc2 WHERE op = 7 RETURNING *)
SELECT count(*)
FROM samples s
WHERE EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "balance", s.c4 AS "cdcd shard") source WHERE (id > 0
))
    AND NOT EXISTS (SELECT FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."shard" = s.c4 AND NOT (o."balance" IS DISTINCT FROM s.c3 OR o."name" IS DISTINCT FROM s.c2) OFFSET 0);
UPDATE pg_temp.cdcd_stage_80f981eac673ccc2 s SET op = 2 WHERE op <> 2 AND NOT EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "balance", s.c4 AS "cdcd shard") source WHERE (id > 0
));
SELECT FROM pg_temp.cdcd_stage_80f981eac673ccc2 s
WHERE op = 5
    OR op = 1 AND EXISTS (SELECT FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."shard" = s.c4 OFFSET 0)
LIMIT 1;
WITH samples AS (DELETE FROM pg_temp.cdcd_stage_80f981eac673ccc2 WHERE op = 7)
SELECT count(*)
FROM (SELECT *, min(number) OVER (PARTITION BY c1, c4) AS earliest FROM pg_temp.cdcd_stage_80f981eac673ccc2) s
WHERE op = 7 AND number = earliest AND EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "balance", s.c4 AS "cdcd shard") source WHERE (id > 0
))
    AND NOT EXISTS (SELECT FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."shard" = s.c4 AND NOT (o."balance" IS DISTINCT FROM s.c3 OR o."name" IS DISTINCT FROM s.c2) OFFSET 0);
DELETE FROM pg_temp.cdcd_stage_80f981eac673ccc2 s WHERE NOT EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "balance", s.c4 AS "cdcd shard") source WHERE (id > 0
));
SELECT coalesce(max(held), 0), coalesce(min(held), 0)
FROM (
    SELECT (SELECT count(*) FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."shard" = s.c4)
        + sum(sum(CASE op WHEN 1 THEN 1 ELSE -1 END)) OVER (PARTITION BY c1, c4 ORDER BY number)
        AS held
    FROM pg_temp.cdcd_stage_80f981eac673ccc2 s
    GROUP BY c1, c4, number) commits;
WITH ranked AS (
    SELECT ctid AS place, op, row_number() OVER (PARTITION BY c1, c4 ORDER BY number DESC, op) AS rank
    FROM pg_temp.cdcd_stage_80f981eac673ccc2),
overtaken AS (
    DELETE FROM pg_temp.cdcd_stage_80f981eac673ccc2 WHERE ctid = ANY (ARRAY(SELECT place FROM ranked WHERE rank > 1)))
SELECT count(*) FILTER (WHERE op = 1), count(*) FILTER (WHERE op = 2)
FROM ranked
WHERE rank = 1;

-- The slice
CREATE TEMPORARY TABLE pg_temp.probe ("id" integer, "name" text, "balance" integer, "cdcd shard" text);
CREATE INDEX ON pg_temp.probe ((1)) WHERE (id > 0
);
DROP TABLE pg_temp.probe;

-- A cascade
INSERT INTO pg_temp.cdcd_patches
SELECT 0,
    ARRAY[min(s.c2::text) FILTER (WHERE op = 3)]::text[],
    ARRAY[min(s.c2::text) FILTER (WHERE op = 4)]::text[]
FROM pg_temp.cdcd_stage_80f981eac673ccc2 s
GROUP BY number, c4;
INSERT INTO pg_temp.cdcd_patches
SELECT DISTINCT 1, ARRAY[o."name"::text], ARRAY[p.becomes[1]::text::text]
FROM pg_temp.cdcd_patches p
JOIN cdcd.t1_open o ON o."name" BETWEEN p.was[1]::text AND p.was[1]::text
WHERE p.pass = 0
    AND ARRAY[o."name"::text] <> ARRAY[p.becomes[1]::text::text];
INSERT INTO pg_temp.cdcd_stage_80f981eac673ccc2 (c1, c4, raw_values, op)
SELECT o."id"::integer, o."shard"::text, NULL, 2
FROM pg_temp.cdcd_patches p
JOIN cdcd.t1_open o ON o."name" BETWEEN p.was[1]::text AND p.was[1]::text
WHERE p.pass = 0;
INSERT INTO pg_temp.cdcd_stage_80f981eac673ccc2 (c1, c2, c3, c4, raw_values, op)
SELECT o."id"::integer, p.becomes[1]::text::text, o."balance"::integer, o."shard"::text, nullif(o.raw_values - ARRAY[E'name'], jsonb_build_object()), 0
FROM pg_temp.cdcd_patches p
JOIN cdcd.t1_open o ON o."name" BETWEEN p.was[1]::text AND p.was[1]::text
WHERE p.pass = 0;

-- One shard
SELECT count(*) FROM (SELECT FROM cdcd.t1_open o WHERE o."shard" = (SELECT E'east/shop_1.users_0') LIMIT 1000) rows;
UPDATE cdcd.t1_open o SET "name" = E'it''s new'::text WHERE o."shard" = (SELECT E'east/shop_1.users_0');
UPDATE cdcd.t1_202603 c SET "name" = E'it''s new'::text WHERE c."shard" = (SELECT E'east/shop_1.users_0') AND c."valid_to" = '2026-03-01'::date;
INSERT INTO pg_temp.cdcd_stage_80f981eac673ccc2 (c1, c2, c3, c4, raw_values, op)
SELECT o."id"::integer, E'it''s new'::text::text, o."balance"::integer, o."shard"::text, nullif(o.raw_values - ARRAY[E'name'], jsonb_build_object()), 0
FROM cdcd.t1_open o
WHERE o."shard" = (SELECT E'east/shop_1.users_0');
DELETE FROM "app"."users_his" o WHERE o."shard" = (SELECT E'east/shop_1.users_0');

-- Small shards together
COPY pg_temp.cdcd_stage_80f981eac673ccc2 (c1, c2, c3, c4, raw_values);
DELETE FROM pg_temp.cdcd_stage_80f981eac673ccc2 s WHERE NOT EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "balance", s.c4 AS "cdcd shard") source WHERE (id > 0
));

-- Counting shards
CREATE TEMPORARY TABLE pg_temp.spans ON COMMIT DROP AS
SELECT "valid_from" AS began, (h."valid_to") AS ended, count(*) AS versions
FROM "app"."users_his" h
GROUP BY 1, 2;
SELECT count(*), min(key)
FROM (
    SELECT concat_ws(', ', "id") AS key FROM cdcd.t1_open GROUP BY "id" HAVING count(*) > 1) shared;
SELECT "shard", count(*) FILTER (WHERE ("valid_from" >= '2026-03-01'::date AND "valid_to" >= '2026-03-01'::date))
FROM "app"."users_his"
WHERE ("valid_from" >= '2026-03-01'::date AND "valid_to" >= '2026-03-01'::date) OR ("valid_from" < '2026-03-01'::date AND "valid_to" >= '2026-03-01'::date AND "valid_to" < '9999-12-31'::date)
GROUP BY 1;

-- A snapshot
CREATE TABLE cdcd.t1_read (c1 integer, c2 text, c3 integer, raw_values jsonb, c4 text COLLATE "C" DEFAULT E'east/shop_1.users_0');
ALTER TABLE cdcd.t1_read REPLICA IDENTITY FULL;
CREATE TABLE cdcd.t1_read_undo (c1 integer, c2 text, c3 integer, raw_values jsonb, op smallint, number bigint, seq bigserial);
COPY cdcd.t1_read (c1, c2, c3, raw_values);
COPY cdcd.t1_read_undo (c1, c2, c3, raw_values, op, number);
ANALYZE cdcd.t1_read_undo (c1);
WITH gone AS (DELETE FROM cdcd.t1_read s USING cdcd.t1_read_undo u WHERE s.c1 = u.c1 AND s.c1 IS NOT DISTINCT FROM u.c1 AND s.c2 IS NOT DISTINCT FROM u.c2 AND s.c3 IS NOT DISTINCT FROM u.c3 RETURNING s.*)
SELECT count(*),
    count(*) FILTER (WHERE EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "balance") source WHERE (id > 0
))) - count(DISTINCT ROW(s.c1, s.c2, s.c3)) FILTER (WHERE EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "balance") source WHERE (id > 0
)))
FROM gone s;
INSERT INTO cdcd.t1_read (c1, c2, c3, raw_values)
SELECT c1, c2, c3, raw_values
FROM (SELECT DISTINCT ON (c1, c2, c3) * FROM cdcd.t1_read_undo ORDER BY c1, c2, c3, seq) first
WHERE op <> 2;
DELETE FROM cdcd.t1_read s WHERE NOT EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "balance") source WHERE (id > 0
));

-- New minus old
SELECT FROM cdcd.t1_read GROUP BY c1 HAVING count(*) > 1 LIMIT 1;
CREATE INDEX ON cdcd.t1_read (c1);
ANALYZE cdcd.t1_read (c1);
INSERT INTO pg_temp.cdcd_stage_80f981eac673ccc2 (c1, c2, c3, c4, raw_values, op)
SELECT c1, c2, c3, c4, raw_values, 0
FROM cdcd.t1_read s
WHERE NOT EXISTS (SELECT FROM (SELECT * FROM cdcd.t1_open o WHERE o."shard" = (SELECT E'east/shop_1.users_0')) o WHERE o."id" = s.c1 AND o."shard" = s.c4 AND NOT (o."balance" IS DISTINCT FROM s.c3 OR o."name" IS DISTINCT FROM s.c2 OR o.raw_values IS DISTINCT FROM s.raw_values));
SELECT FROM pg_temp.cdcd_stage_80f981eac673ccc2 s WHERE NOT EXISTS (SELECT FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."shard" = s.c4 OFFSET 0) LIMIT 1;

-- Verify
WITH found AS (
    SELECT CASE WHEN o."id" IS NULL THEN 'missing' WHEN s.c1 IS NULL THEN 'extra'
                ELSE 'different' END AS kind,
        concat_ws(', ', coalesce(o."id", s.c1)) AS key,
        coalesce(md5((o.*)::text), '') AS version
    FROM (SELECT * FROM cdcd.t1_open o WHERE o."shard" = (SELECT E'east/shop_1.users_0')) o
    FULL JOIN cdcd.t1_read s ON o."id" = s.c1 AND o."shard" = s.c4
    WHERE o."id" IS NULL OR s.c1 IS NULL OR (o."balance" IS DISTINCT FROM s.c3 OR o."name" IS DISTINCT FROM s.c2 OR o.raw_values IS DISTINCT FROM s.raw_values)),
numbered AS (
    SELECT *, count(*) OVER (PARTITION BY kind) AS total, row_number() OVER (PARTITION BY kind ORDER BY key) AS n
    FROM found)
SELECT kind, key, version, total FROM numbered WHERE n <= 100 ORDER BY kind, key;

-- Rewind
SELECT count(*) FILTER (WHERE ("valid_from" >= '2026-03-01'::date AND "valid_to" >= '2026-03-01'::date)), count(*) FILTER (WHERE ("valid_from" < '2026-03-01'::date AND "valid_to" >= '2026-03-01'::date AND "valid_to" < '9999-12-31'::date))
FROM "app"."users_his"
WHERE ("valid_from" >= '2026-03-01'::date AND "valid_to" >= '2026-03-01'::date) OR ("valid_from" < '2026-03-01'::date AND "valid_to" >= '2026-03-01'::date AND "valid_to" < '9999-12-31'::date);
DELETE FROM "app"."users_his" WHERE ("valid_from" >= '2026-03-01'::date AND "valid_to" >= '2026-03-01'::date);

-- A month
CREATE TABLE cdcd.t1_202603 (LIKE "app"."users_his" INCLUDING CONSTRAINTS INCLUDING GENERATED);
ALTER TABLE cdcd.t1_202603 REPLICA IDENTITY FULL;
ALTER TABLE "app"."users_his" ATTACH PARTITION cdcd.t1_202603 FOR VALUES FROM ('2026-03-01'::date) TO ('2026-04-01'::date);
DROP INDEX IF EXISTS cdcd.t1_202603_key;
CREATE INDEX t1_202603_key ON cdcd.t1_202603 ("id", "shard");

-- The table
CREATE TABLE "app"."users_his" (
    "shard" text COLLATE "C",
    "id" integer,
    "name" text,
    "balance" integer,
    "valid_from" date NOT NULL,
    "valid_to" date NOT NULL,
    "is_current" boolean NOT NULL,
    raw_values jsonb
) PARTITION BY RANGE ("valid_to");
ALTER TABLE "app"."users_his" REPLICA IDENTITY FULL;
CREATE UNIQUE INDEX cdcd_t1_0 ON cdcd.t1_open ("id", "shard");
CREATE INDEX cdcd_t1_1 ON cdcd.t1_open ("shard");
DROP INDEX IF EXISTS cdcd.t1_202603_key;
CREATE INDEX t1_202603_key ON cdcd.t1_202603 ("id", "shard");

-- Rewind: reopening
UPDATE "app"."users_his" SET "valid_to" = '9999-12-31'::date, "is_current" = true WHERE ("valid_from" < '2026-03-01'::date AND "valid_to" >= '2026-03-01'::date AND "valid_to" < '9999-12-31'::date);

-- Dropping what is beside it
DROP VIEW "app"."users_current", "app"."users_recent";
DROP VIEW IF EXISTS "app"."users_current", "app"."users_recent";
DROP FUNCTION IF EXISTS "app"."users_as_of"(date), "app"."users_changes"(date), "app"."users_at"(timestamptz);
DROP TYPE IF EXISTS "app"."users_change";

-- The open partition
CREATE TABLE cdcd.t1_open (LIKE "app"."users_his" INCLUDING CONSTRAINTS INCLUDING GENERATED) WITH (fillfactor = 75);
ALTER TABLE cdcd.t1_open REPLICA IDENTITY FULL;
ALTER TABLE "app"."users_his" ATTACH PARTITION cdcd.t1_open FOR VALUES FROM ('9999-12-31'::date) TO (MAXVALUE);

-- Views and functions, before the first load
CREATE TYPE "app"."users_change" AS (
    "op" text,
    "shard" text COLLATE "C",
    "id" integer,
    "name" text,
    "balance" integer,
    "valid_from" date,
    "valid_to" date,
    "is_current" boolean,
    raw_values jsonb);
CREATE VIEW "app"."users_current" WITH (security_invoker = false) AS
SELECT "shard", "id", "name", "balance", "valid_from", "valid_to", "is_current", "raw_values" FROM "app"."users_his" o WHERE "valid_to" >= '9999-12-31'::date;
CREATE VIEW "app"."users_recent" WITH (security_invoker = false) AS
SELECT * FROM "app"."users_his" h WHERE h."valid_to" > ((SELECT complete_through + 1 - 90 FROM cdcd.merged_bounds WHERE target = 1) + 1);
CREATE FUNCTION "app"."users_as_of"(day date) RETURNS SETOF "app"."users_his"
LANGUAGE sql STABLE PARALLEL SAFE AS E'SELECT (NULL::"app"."users_his").* WHERE cdcd.begun(NULL, NULL)';
CREATE FUNCTION "app"."users_changes"(day date) RETURNS SETOF "app"."users_change"
LANGUAGE sql STABLE PARALLEL SAFE AS E'SELECT (NULL::"app"."users_change").* WHERE cdcd.begun(NULL, NULL)';

-- Functions
CREATE OR REPLACE FUNCTION "app"."users_as_of"(day date) RETURNS SETOF "app"."users_his"
LANGUAGE sql STABLE PARALLEL SAFE AS E'SELECT o.*
FROM "app"."users_his" o
WHERE cdcd.begun($1, (SELECT known_from FROM cdcd.merged_bounds WHERE target = 1)) AND o."valid_from" <= ($1) AND o."valid_to" > ($1)';
CREATE OR REPLACE FUNCTION "app"."users_changes"(day date) RETURNS SETOF "app"."users_change"
LANGUAGE sql STABLE PARALLEL SAFE AS E'SELECT CASE WHEN EXISTS (SELECT FROM "app"."users_his" c WHERE c."id" = o."id" AND c."shard" = o."shard" AND c."valid_from" <= ($1 - 1) AND c."valid_to" > ($1 - 1) AND NOT c."valid_to" > ($1))
            THEN ''update'' ELSE ''insert'' END,
    o.*
FROM "app"."users_his" o
WHERE cdcd.begun($1, (SELECT known_from FROM cdcd.merged_bounds WHERE target = 1)) AND o."valid_from" <= ($1) AND o."valid_to" > ($1) AND o."valid_from" > ($1 - 1)
UNION ALL
SELECT ''delete'', c.*
FROM "app"."users_his" c
WHERE c."valid_from" <= ($1 - 1) AND c."valid_to" > ($1 - 1) AND NOT c."valid_to" > ($1)
    AND NOT EXISTS (SELECT FROM "app"."users_his" o WHERE c."id" = o."id" AND c."shard" = o."shard" AND o."valid_from" <= ($1) AND o."valid_to" > ($1) AND o."valid_from" > ($1 - 1))';

-- Check and show
WITH suspects AS (
    SELECT "id", "shard"
    FROM "app"."users_his"
    GROUP BY "id", "shard"
    HAVING count(*) > 1
        OR NOT bool_and("is_current" AND "valid_from" < "valid_to" AND "valid_to" >= '9999-12-31'::date)),
chain AS (
    SELECT "id", "shard", "valid_from" AS "cdcd began", (h."valid_to") AS "cdcd ended",
        "valid_to" >= '9999-12-31'::date AS "cdcd open", "is_current" AS "cdcd flagged",
        max((h."valid_to")) OVER w AS "cdcd previous",
        bool_or("valid_to" >= '9999-12-31'::date) OVER w AS "cdcd was open",
        "cdcd content" *= lag("cdcd content") OVER w AS "cdcd same"
    FROM "app"."users_his" h
    JOIN suspects USING ("id", "shard"),
    LATERAL (SELECT ROW(h."shard", h."id", h."name", h."balance", h.raw_values) AS "cdcd content") d
    WINDOW w AS (
        PARTITION BY "id", "shard" ORDER BY "valid_from", "valid_to" ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))
SELECT "cdcd fault", count(*), min(concat_ws(', ', "id", "shard"))
FROM chain,
LATERAL (SELECT CASE
    WHEN "cdcd began" >= "cdcd ended" THEN 'empty versions'
    WHEN "cdcd open" AND "cdcd was open" THEN 'two open versions'
    WHEN "cdcd began" < "cdcd previous" THEN 'overlapping versions'
    WHEN "cdcd flagged" <> "cdcd open" THEN 'wrong current flags'
    WHEN "cdcd began" = "cdcd previous" AND "cdcd same"
        THEN 'equal neighbours' END AS "cdcd fault") f
WHERE "cdcd fault" IS NOT NULL
GROUP BY 1
ORDER BY 1;
SELECT "valid_from", "valid_to", "shard", "id", "name", "balance"
FROM "app"."users_his"
WHERE "id" = E'42' AND "shard" = E'x'
ORDER BY min("valid_from") OVER (PARTITION BY "shard"), "shard", 1;

-- An import's shards
SELECT DISTINCT "shard" FROM pg_temp.given;
SELECT count(*) FROM (SELECT * FROM cdcd.t1_open o WHERE o."shard" = (SELECT E'east/shop_1.users_0')) o;

-- An import's input
CREATE TEMPORARY TABLE pg_temp.given ON COMMIT DROP AS
SELECT "shard", "id", "name", "balance", raw_values, "valid_from" AS "cdcd from", "valid_from" AS "cdcd until", 0::bigint AS "cdcd line"
FROM "app"."users_his"
LIMIT 0;
ALTER TABLE pg_temp.given ALTER "shard" SET DEFAULT E'east/shop_1.users_0';
COPY pg_temp.given ("shard", "id", raw_values, "cdcd line") FROM STDIN;
SELECT coalesce("dt"::text::date::text, ''), array_agg(coalesce("dt"::text, ''))
FROM (SELECT DISTINCT "dt" FROM old.users) days
GROUP BY 1
ORDER BY 1;
INSERT INTO pg_temp.given ("shard", "id")
SELECT "id"::text::text, "name"::text::integer FROM old.users WHERE "dt" IN (E'20260105');
CREATE UNIQUE INDEX ON pg_temp.given ("id", "shard");
SELECT FROM pg_temp.given WHERE ("id" IS NULL OR "shard" IS NULL) LIMIT 1;
SELECT concat_ws(', ', "id", "shard"), count(*), coalesce(min("cdcd line"), 0), coalesce(max("cdcd line"), 0)
FROM pg_temp.given
GROUP BY "id", "shard"
HAVING count(*) > 1 OR ("id" IS NULL OR "shard" IS NULL)
ORDER BY 4
LIMIT 1;
SELECT count(*), count(n.ctid)
FROM "app"."users_his" o
LEFT JOIN pg_temp.given n ON n."id" = o."id" AND n."shard" = o."shard"
WHERE o."valid_from" <= '2026-01-05'::date AND o."valid_to" > '2026-01-05'::date AND o."shard" = (SELECT E'east/shop_1.users_0');
INSERT INTO pg_temp.given ("shard", "id", "name", "balance", raw_values)
SELECT "shard", "id", "name", "balance", raw_values
FROM "app"."users_his" o
WHERE o."valid_from" < '2026-01-05'::date AND (o."valid_to") >= '2026-01-05'::date AND o."shard" = (SELECT E'east/shop_1.users_0')
    AND NOT EXISTS (SELECT FROM pg_temp.given n WHERE n."id" = o."id" AND n."shard" = o."shard");
DELETE FROM pg_temp.given s WHERE NOT EXISTS (SELECT FROM (SELECT s."id" AS "id", s."name" AS "name", s."balance" AS "balance", s."shard" AS "cdcd shard") source WHERE (id > 0
));

-- A zipper table
ALTER TABLE pg_temp.given ADD "cdcd began" timestamp, ADD "cdcd ended" timestamp, ADD "cdcd after" date;

INSERT INTO pg_temp.given ("shard", "id", "cdcd from", "cdcd until", "cdcd began", "cdcd ended", "cdcd after")
SELECT "id"::text::text, "name"::text::integer,
    "start_dt"::text::timestamptz::date,
    coalesce("end_dt"::text::timestamptz::date, '9999-12-31'),
    CASE WHEN "start_dt"::text ~ ':[0-9.]+ ?(Z|[+-][0-9:]+)$' THEN "start_dt"::text::timestamptz AT TIME ZONE 'UTC'
    ELSE "start_dt"::text::timestamp END,
    coalesce(CASE WHEN "end_dt"::text ~ ':[0-9.]+ ?(Z|[+-][0-9:]+)$' THEN "end_dt"::text::timestamptz AT TIME ZONE 'UTC'
    ELSE "end_dt"::text::timestamp END, '9999-12-31'),
    ("end_dt"::text::timestamptz + interval '1 second')::date
FROM old.users;
SELECT count(*) FILTER (WHERE "cdcd from" = "cdcd previous" AND NOT "cdcd tick"),
    count(*) FILTER (WHERE "cdcd from" = "cdcd previous" + 1 OR "cdcd tick"),
    count(*) FILTER (WHERE "cdcd from" = "cdcd previous" AND "cdcd tick"),
    count(*) FILTER (WHERE "cdcd until" < '2099-01-01'),
    count(*)
FROM (SELECT *, concat_ws(', ', "id", "shard") AS "cdcd key",
        lag("cdcd until") OVER w AS "cdcd previous", lag("cdcd ended") OVER w AS "cdcd previous ended",
        lag("cdcd from") OVER w AS "cdcd previous from"
    FROM pg_temp.given
    WINDOW w AS (PARTITION BY "id", "shard" ORDER BY "cdcd began", "cdcd ended")) chain,
LATERAL (SELECT "cdcd began" > "cdcd previous ended"
    AND "cdcd began" <= "cdcd previous ended" + interval '1 second' AS "cdcd tick") t;
UPDATE pg_temp.given SET "cdcd until" = "cdcd until" + 1 WHERE "cdcd until" < '2099-01-01';
UPDATE pg_temp.given g
SET "cdcd until" = greatest("cdcd until", least("cdcd after", "cdcd next")),
    "cdcd ended" = "cdcd ended" + interval '1 microsecond'
FROM (SELECT ctid AS "cdcd row", lead("cdcd from") OVER (PARTITION BY "id", "shard" ORDER BY "cdcd began", "cdcd ended") AS "cdcd next"
    FROM pg_temp.given) n
WHERE g.ctid = "cdcd row" AND "cdcd until" < '2099-01-01';
SELECT fault, count(*), min("cdcd key")
FROM (SELECT *, concat_ws(', ', "id", "shard") AS "cdcd key",
        lag("cdcd until") OVER w AS "cdcd previous", lag("cdcd ended") OVER w AS "cdcd previous ended",
        lag("cdcd from") OVER w AS "cdcd previous from"
    FROM pg_temp.given
    WINDOW w AS (PARTITION BY "id", "shard" ORDER BY "cdcd began", "cdcd ended")) chain,
LATERAL (SELECT CASE
    WHEN "cdcd from" IS NULL OR ("id" IS NULL OR "shard" IS NULL) THEN 'NULL keys or beginnings'
    WHEN ("cdcd from", "cdcd began") >= ("cdcd until", "cdcd ended") THEN 'empty versions'
    WHEN "cdcd previous" >= '2099-01-01' AND "cdcd until" >= '2099-01-01'
        THEN 'two open versions'
    WHEN "cdcd from" < "cdcd previous" THEN 'overlapping versions'
    WHEN ("cdcd from" = "cdcd until" OR "cdcd previous from" = "cdcd previous") AND "cdcd began" < "cdcd previous ended"
        THEN 'overlapping versions' END AS fault) f
WHERE fault IS NOT NULL
GROUP BY 1
ORDER BY 1;
ALTER TABLE pg_temp.given DROP "cdcd began", DROP "cdcd ended", DROP "cdcd after";

WITH old AS (DELETE FROM pg_temp.given RETURNING *),
grained AS (
    SELECT "shard", "id", "name", "balance", raw_values,
        date_trunc(E'day', "cdcd from")::date AS "cdcd a",
        date_trunc(E'day', least("cdcd until", E'2026-01-15'))::date AS "cdcd b"
    FROM old),
marked AS (
    SELECT *,
        ("cdcd a" = lag("cdcd b") OVER w AND ROW("shard", "id", "name", "balance", raw_values)::text = lag(ROW("shard", "id", "name", "balance", raw_values)::text) OVER w) IS NOT TRUE
            AS "cdcd new"
    FROM grained
    WHERE "cdcd a" < "cdcd b"
    WINDOW w AS (PARTITION BY "id", "shard" ORDER BY "cdcd a")),
runs AS (
    SELECT *, count(*) FILTER (WHERE "cdcd new") OVER (PARTITION BY "id", "shard" ORDER BY "cdcd a") AS "cdcd run"
    FROM marked),
ends AS (
    SELECT *, max("cdcd b") OVER (PARTITION BY "id", "shard", "cdcd run") AS "cdcd end" FROM runs)
INSERT INTO pg_temp.given ("shard", "id", "name", "balance", raw_values, "cdcd from", "cdcd until")
SELECT "shard", "id", "name", "balance", raw_values, "cdcd a", "cdcd end" FROM ends WHERE "cdcd new";

SELECT min("cdcd from") FROM pg_temp.given UNION SELECT "cdcd until" FROM pg_temp.given ORDER BY 1;

-- Merging a range
ANALYZE pg_temp.given ("id", "shard");
CREATE TEMPORARY TABLE pg_temp.changed_keys ON COMMIT DROP AS
SELECT DISTINCT "id", "shard"
FROM (SELECT * FROM "app"."users_his" o WHERE o."valid_from" < '2026-01-15'::date AND o."valid_to" > '2026-01-05'::date AND o."shard" = (SELECT E'east/shop_1.users_0')) o
FULL JOIN pg_temp.given n USING ("id", "shard")
WHERE (n."id" = o."id" AND n."shard" = o."shard" AND n."shard" IS NOT DISTINCT FROM o."shard" AND n."id" IS NOT DISTINCT FROM o."id" AND n.raw_values IS NOT DISTINCT FROM o.raw_values AND '2026-01-05'::date = greatest(o."valid_from", '2026-01-05'::date) AND '2026-01-15'::date = least((o."valid_to"), '2026-01-15'::date)) IS NOT TRUE;
ANALYZE pg_temp.changed_keys;
CREATE TEMPORARY TABLE pg_temp.new_versions ON COMMIT DROP AS
SELECT "shard", "id", "name", "balance", raw_values, '2026-01-05'::date AS "cdcd from", '2026-01-15'::date AS "cdcd until"
FROM pg_temp.given n
WHERE EXISTS (SELECT FROM pg_temp.changed_keys k WHERE n."id" = k."id" AND n."shard" = k."shard");
ANALYZE pg_temp.new_versions ("id", "shard");
WITH cut AS (
    DELETE FROM "app"."users_his" o
    USING pg_temp.changed_keys k
    WHERE k."id" = o."id" AND k."shard" = o."shard" AND o."valid_from" < '2026-01-15'::date AND o."valid_to" > '2026-01-05'::date AND o."shard" = (SELECT E'east/shop_1.users_0')
        AND NOT EXISTS (SELECT FROM pg_temp.new_versions n WHERE n."id" = o."id" AND n."shard" = o."shard" AND n."shard" IS NOT DISTINCT FROM o."shard" AND n."id" IS NOT DISTINCT FROM o."id" AND n.raw_values IS NOT DISTINCT FROM o.raw_values AND n."cdcd from" = greatest(o."valid_from", '2026-01-05'::date) AND n."cdcd until" = least((o."valid_to"), '2026-01-15'::date))
    RETURNING o.*)
INSERT INTO "app"."users_his" ("shard", "id", "name", "balance", raw_values, "valid_from", "valid_to", "is_current")
SELECT "shard", "id", "name", "balance", raw_values,
    "valid_from", '2026-01-05'::date, false
FROM cut o
WHERE "valid_from" < '2026-01-05'::date
UNION ALL
SELECT "shard", "id", "name", "balance", raw_values, '2026-01-15'::date, "valid_to", "is_current"
FROM cut o
WHERE (o."valid_to") > '2026-01-15'::date;

WITH earlier AS (
    DELETE FROM "app"."users_his" o
    USING pg_temp.new_versions n
    WHERE n."id" = o."id" AND n."shard" = o."shard" AND n."cdcd from" = '2026-01-05'::date AND o."valid_to" = '2026-01-05'::date AND n."shard" IS NOT DISTINCT FROM o."shard" AND n."id" IS NOT DISTINCT FROM o."id" AND n.raw_values IS NOT DISTINCT FROM o.raw_values
    RETURNING o.*)
UPDATE pg_temp.new_versions n
SET "cdcd from" = o."valid_from", "name" = o."name", "balance" = o."balance"
FROM earlier o
WHERE n."id" = o."id" AND n."shard" = o."shard" AND n."cdcd from" = '2026-01-05'::date;

WITH later AS (
    UPDATE "app"."users_his" o
    SET "valid_from" = n."cdcd from"
    FROM pg_temp.new_versions n
    WHERE n."id" = o."id" AND n."shard" = o."shard" AND n."cdcd until" = '2026-01-15'::date
        AND o."valid_from" = '2026-01-15'::date AND o."valid_to" > '2026-01-15'::date AND n."shard" IS NOT DISTINCT FROM o."shard" AND n."id" IS NOT DISTINCT FROM o."id" AND n.raw_values IS NOT DISTINCT FROM o.raw_values
        AND (n."cdcd from" >= '2026-01-05'::date OR n."name" IS NOT DISTINCT FROM o."name" AND n."balance" IS NOT DISTINCT FROM o."balance")
    RETURNING n.ctid AS joined)
INSERT INTO "app"."users_his" ("shard", "id", "name", "balance", raw_values, "valid_from", "valid_to", "is_current")
SELECT "shard", "id", "name", "balance", raw_values,
    "cdcd from", "cdcd until", false
FROM pg_temp.new_versions n
WHERE NOT EXISTS (SELECT FROM later WHERE joined = n.ctid);
CREATE TEMPORARY TABLE pg_temp.spans ON COMMIT DROP AS
SELECT "valid_from" AS began, (h."valid_to") AS ended, count(*) AS versions
FROM "app"."users_his" h
WHERE "valid_to" >= '2026-01-05'::date
GROUP BY 1, 2;

-- A snapshot in front
DROP TABLE IF EXISTS cdcd.t1_next;
CREATE TABLE cdcd.t1_next WITH (fillfactor = 75) AS
SELECT
    "id",
    CASE "valid_from" WHEN '2026-01-15'::date THEN '2026-01-05'::date ELSE "valid_from" END AS "valid_from"
FROM cdcd.t1_open;
ALTER TABLE cdcd.t1_next REPLICA IDENTITY FULL;
ALTER TABLE cdcd.t1_next
    ALTER "valid_from" SET NOT NULL, ALTER "valid_to" SET NOT NULL, ALTER "is_current" SET NOT NULL,
    ADD CONSTRAINT open CHECK ("valid_to" >= '9999-12-31'::date);
CREATE UNIQUE INDEX cdcd_t1_0_next ON cdcd.t1_next ("id", "shard");
CREATE INDEX cdcd_t1_1_next ON cdcd.t1_next ("shard");
ANALYZE cdcd.t1_next ("id", "shard", "valid_from", "valid_to");
CREATE TEMPORARY TABLE pg_temp.changed_keys ON COMMIT DROP AS
SELECT DISTINCT "id", "shard"
FROM (SELECT * FROM cdcd.t1_open WHERE "valid_from" = '2026-01-15'::date) o
FULL JOIN pg_temp.given n USING ("id", "shard")
WHERE (n."id" = o."id" AND n."shard" = o."shard" AND n."shard" IS NOT DISTINCT FROM o."shard" AND n."id" IS NOT DISTINCT FROM o."id" AND n.raw_values IS NOT DISTINCT FROM o.raw_values) IS NOT TRUE;
ANALYZE pg_temp.changed_keys;
WITH later AS (
    UPDATE "app"."users_his" o
    SET "valid_from" = n."cdcd from"
    FROM pg_temp.new_versions n
    WHERE n."id" = o."id" AND n."shard" = o."shard" AND n."cdcd until" = '2026-01-15'::date
        AND o."valid_from" = '2026-01-15'::date AND o."valid_to" > '2026-01-15'::date AND n."shard" IS NOT DISTINCT FROM o."shard" AND n."id" IS NOT DISTINCT FROM o."id" AND n.raw_values IS NOT DISTINCT FROM o.raw_values
        AND (n."cdcd from" >= '2026-01-05'::date OR n."name" IS NOT DISTINCT FROM o."name" AND n."balance" IS NOT DISTINCT FROM o."balance")
        AND o."valid_to" < '9999-12-31'::date
    RETURNING n.ctid AS joined)
INSERT INTO "app"."users_his" ("shard", "id", "name", "balance", raw_values, "valid_from", "valid_to", "is_current")
SELECT "shard", "id", "name", "balance", raw_values,
    "cdcd from", "cdcd until", false
FROM pg_temp.new_versions n
WHERE NOT EXISTS (SELECT FROM later WHERE joined = n.ctid);
UPDATE cdcd.t1_next o
SET "valid_from" = '2026-01-15'::date
FROM pg_temp.changed_keys k
WHERE k."id" = o."id" AND k."shard" = o."shard" AND o."valid_from" = '2026-01-05'::date;
DROP TABLE cdcd.t1_open;
ALTER TABLE cdcd.t1_next RENAME TO t1_open;
ALTER TABLE "app"."users_his" ATTACH PARTITION cdcd.t1_open FOR VALUES FROM ('9999-12-31'::date) TO (MAXVALUE);
ALTER TABLE cdcd.t1_open DROP CONSTRAINT IF EXISTS open;
ALTER INDEX cdcd.cdcd_t1_0_next RENAME TO cdcd_t1_0;
ALTER INDEX cdcd.cdcd_t1_1_next RENAME TO cdcd_t1_1;
UPDATE cdcd.t1_open o
SET "valid_from" = '2026-01-05'::date
FROM cdcd.t1_next n
WHERE n."id" = o."id" AND n."shard" = o."shard" AND n."valid_from" = '2026-01-05'::date;
DROP TABLE cdcd.t1_next;
