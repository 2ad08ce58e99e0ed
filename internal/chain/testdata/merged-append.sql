-- Changes
WITH added AS (
INSERT INTO cdcd.t1_202603 ("id", "name", "balance", "shard", raw_values, "op", "committed_at", "change_no")
SELECT s.c1, s.c2, s.c3, s.c4, s.raw_values,
    CASE op WHEN 0 THEN 'update' WHEN 1 THEN 'insert' WHEN 2 THEN 'delete'
            ELSE 'truncate' END,
    to_timestamp(0) + (number || ' microseconds')::interval,
    "cdcd count" + row_number() OVER (PARTITION BY c4 ORDER BY seq)
FROM pg_temp.cdcd_stage_f6957397a478d4ed s
CROSS JOIN LATERAL (SELECT (E'{"east/shop_1.users_0":7}'::jsonb -> s.c4)::bigint AS "cdcd count") counts
WHERE op NOT IN (0, 1, 2) OR EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "balance", s.c4 AS "cdcd shard") source WHERE (id > 0
))
RETURNING "shard")
SELECT "shard", count(*) FROM added GROUP BY 1;

-- First load
WITH added AS (
INSERT INTO cdcd.t1_202603 ("id", "name", "balance", "shard", raw_values, "op", "committed_at", "change_no")
SELECT s.c1, s.c2, s.c3, s.c4, s.raw_values, 'load', '2026-02-28 16:00:00+00'::timestamptz,
    "cdcd count" + row_number() OVER (PARTITION BY c4)
FROM snapshot s
CROSS JOIN LATERAL (SELECT (E'{"east/shop_1.users_0":7}'::jsonb -> s.c4)::bigint AS "cdcd count") counts
RETURNING "shard")
SELECT "shard", count(*) FROM added GROUP BY 1;

-- Rewind
SELECT count(*) FILTER (WHERE "committed_at" >= '2026-02-28 16:00:00+00'::timestamptz), count(*) FILTER (WHERE false)
FROM "app"."users_his"
WHERE "committed_at" >= '2026-02-28 16:00:00+00'::timestamptz OR false;
DELETE FROM "app"."users_his" WHERE "committed_at" >= '2026-02-28 16:00:00+00'::timestamptz;

-- A month
CREATE TABLE cdcd.t1_202603 (LIKE "app"."users_his" INCLUDING CONSTRAINTS INCLUDING GENERATED);
ALTER TABLE cdcd.t1_202603 REPLICA IDENTITY FULL;
ALTER TABLE "app"."users_his" ATTACH PARTITION cdcd.t1_202603 FOR VALUES FROM ('2026-02-28 16:00:00+00'::timestamptz) TO ('2026-03-31 16:00:00+00'::timestamptz);
DROP INDEX IF EXISTS cdcd.t1_202603_key;
CREATE INDEX t1_202603_key ON cdcd.t1_202603 ("id", "shard");

-- The table
CREATE TABLE "app"."users_his" (
    "shard" text COLLATE "C",
    "id" integer,
    "name" text,
    "balance" integer,
    "op" text NOT NULL,
    "committed_at" timestamptz NOT NULL,
    "change_no" bigint NOT NULL,
    raw_values jsonb
) PARTITION BY RANGE ("committed_at");
ALTER TABLE "app"."users_his" REPLICA IDENTITY FULL;
