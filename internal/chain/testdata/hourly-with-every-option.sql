-- Close
WITH gone AS (
    DELETE FROM cdcd.t1_open o
    USING pg_temp.cdcd_stage_43ceddb47a0325a4 s
    WHERE s.op = 2 AND o."id" = ANY (ARRAY[s.c1]) AND o."name" = s.c2
    RETURNING s.number AS "cdcd key before", o.*),
closed AS (
    INSERT INTO cdcd.t1_202602 ("id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", "valid_from", "valid_to", "is_current")
    SELECT "id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", "valid_from", '2026-02-28 15:59:59.999999+00'::timestamptz, false
    FROM gone
    WHERE "valid_from" < '2026-02-28 16:00:00+00'::timestamptz)
SELECT count(*), count(*) FILTER (WHERE "valid_from" < '2026-02-28 16:00:00+00'::timestamptz), count(*) FILTER (WHERE "cdcd key before" = 1), count(*) FILTER (WHERE "cdcd key before" = 2)
FROM gone;

-- Close old and open new
WITH replaced AS (
    UPDATE cdcd.t1_open o
    SET "seen" = s.c3, "{{.Table}}" = s.c4, raw_values = s.raw_values, "balance" = NULL,
        "valid_from" = greatest(o."valid_from", '2026-02-28 16:00:00+00'::timestamptz),
        "version_id" = CASE WHEN o."valid_from" < '2026-02-28 16:00:00+00'::timestamptz THEN md5(ROW(s.c1, s.c2, '2026-02-28 16:00:00+00'::timestamptz)::text)::uuid
                              ELSE o."version_id" END
    FROM pg_temp.cdcd_stage_43ceddb47a0325a4 s
    JOIN cdcd.t1_open old ON old."id" = ANY (ARRAY[s.c1]) AND old."name" = s.c2
    WHERE s.op <> 2 AND o."id" = ANY (ARRAY[s.c1]) AND o."name" = s.c2
        AND ((o."{{.Table}}"::text IS DISTINCT FROM s.c4::text OR nullif(o.raw_values - ARRAY[E'seen', E'balance (3, dropped 2026-02-01)'], jsonb_build_object()) IS DISTINCT FROM nullif(s.raw_values - ARRAY[E'seen', E'balance (3, dropped 2026-02-01)'], jsonb_build_object())) OR o."valid_from" = '2026-02-28 16:00:00+00'::timestamptz AND (o."seen" IS DISTINCT FROM s.c3 OR o."{{.Table}}"::text IS DISTINCT FROM s.c4::text OR nullif(o.raw_values - ARRAY[E'balance (3, dropped 2026-02-01)'], jsonb_build_object()) IS DISTINCT FROM nullif(s.raw_values - ARRAY[E'balance (3, dropped 2026-02-01)'], jsonb_build_object())))
    RETURNING old."valid_from" < '2026-02-28 16:00:00+00'::timestamptz AS "cdcd closes", s.number AS "cdcd key before", old.*),
closed AS (
    INSERT INTO cdcd.t1_202602 ("id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", "valid_from", "valid_to", "is_current")
    SELECT "id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", "valid_from", '2026-02-28 15:59:59.999999+00'::timestamptz, false
    FROM replaced
    WHERE "cdcd closes")
SELECT count(*), count(*) FILTER (WHERE "cdcd closes"), count(*) FILTER (WHERE "cdcd key before" = 1), count(*) FILTER (WHERE "cdcd key before" = 2)
FROM replaced;

-- Reopen
WITH undone AS (
    SELECT o.ctid AS opened, c.ctid AS closed
    FROM pg_temp.cdcd_stage_43ceddb47a0325a4 s
    JOIN cdcd.t1_open o ON o."id" = ANY (ARRAY[s.c1]) AND o."name" = s.c2,
    LATERAL (
        SELECT ctid
        FROM cdcd.t1_202602 c
        WHERE c."id" = o."id" AND c."name" = o."name" AND c."valid_to" = '2026-02-28 15:59:59.999999+00'::timestamptz AND NOT (c."{{.Table}}"::text IS DISTINCT FROM o."{{.Table}}"::text OR nullif(c.raw_values - ARRAY[E'seen', E'balance (3, dropped 2026-02-01)'], jsonb_build_object()) IS DISTINCT FROM nullif(o.raw_values - ARRAY[E'seen', E'balance (3, dropped 2026-02-01)'], jsonb_build_object()))
        LIMIT 1) c
    WHERE s.op <> 2 AND o."valid_from" = '2026-02-28 16:00:00+00'::timestamptz),
earlier AS (
    DELETE FROM cdcd.t1_202602 c
    USING undone
    WHERE c.ctid = undone.closed
    RETURNING undone.opened AS "cdcd opened", c.*)
UPDATE cdcd.t1_open o
SET ("id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", "valid_from") = (c."id", c."name", c."balance", c."seen", c."{{.Table}}", c.raw_values, c."version_id", c."valid_from")
FROM earlier c
WHERE o.ctid = c."cdcd opened";

-- New keys
INSERT INTO cdcd.t1_open ("id", "name", "seen", "{{.Table}}", raw_values, "valid_from", "valid_to", "is_current", "version_id")
SELECT s.c1, s.c2, s.c3, s.c4, s.raw_values, '2026-02-28 16:00:00+00'::timestamptz, '9999-12-31 00:00:00+00'::timestamptz, true, md5(ROW(s.c1, s.c2, '2026-02-28 16:00:00+00'::timestamptz)::text)::uuid
FROM pg_temp.cdcd_stage_43ceddb47a0325a4 s
WHERE s.op <> 2 AND NOT EXISTS (SELECT FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."name" = s.c2 OFFSET 0);
INSERT INTO cdcd.t1_open ("id", "name", "seen", "{{.Table}}", raw_values, "valid_from", "valid_to", "is_current", "version_id")
SELECT s.c1, s.c2, s.c3, s.c4, s.raw_values, '2026-02-28 16:00:00+00'::timestamptz, '9999-12-31 00:00:00+00'::timestamptz, true, md5(ROW(s.c1, s.c2, '2026-02-28 16:00:00+00'::timestamptz)::text)::uuid
FROM pg_temp.cdcd_stage_43ceddb47a0325a4 s
WHERE s.op <> 2 AND NOT EXISTS (SELECT FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."name" = s.c2 OFFSET 0) AND s.number = 1;
INSERT INTO cdcd.t1_open ("id", "name", "seen", "{{.Table}}", raw_values, "valid_from", "valid_to", "is_current", "version_id")
SELECT s.c1, s.c2, s.c3, s.c4, s.raw_values, '2026-02-28 16:00:00+00'::timestamptz, '9999-12-31 00:00:00+00'::timestamptz, true, md5(ROW(s.c1, s.c2, '2026-02-28 16:00:00+00'::timestamptz)::text)::uuid
FROM pg_temp.cdcd_stage_43ceddb47a0325a4 s
WHERE s.op <> 2 AND NOT EXISTS (SELECT FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."name" = s.c2 OFFSET 0) AND s.number <> 1;

-- Truncate
WITH gone AS (
    DELETE FROM cdcd.t1_open o
    RETURNING 0 AS "cdcd key before", o.*),
closed AS (
    INSERT INTO cdcd.t1_202602 ("id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", "valid_from", "valid_to", "is_current")
    SELECT "id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", "valid_from", '2026-02-28 15:59:59.999999+00'::timestamptz, false
    FROM gone
    WHERE "valid_from" < '2026-02-28 16:00:00+00'::timestamptz)
SELECT count(*), count(*) FILTER (WHERE "valid_from" < '2026-02-28 16:00:00+00'::timestamptz), count(*) FILTER (WHERE "cdcd key before" = 1), count(*) FILTER (WHERE "cdcd key before" = 2)
FROM gone;

-- Old minus new
WITH gone AS (
    DELETE FROM cdcd.t1_open o
    WHERE NOT EXISTS (SELECT FROM snapshot s WHERE o."id" = s.c1 AND o."name" = s.c2 AND NOT (o."{{.Table}}"::text IS DISTINCT FROM s.c4::text OR nullif(o.raw_values - ARRAY[E'seen', E'balance (3, dropped 2026-02-01)'], jsonb_build_object()) IS DISTINCT FROM nullif(s.raw_values - ARRAY[E'seen', E'balance (3, dropped 2026-02-01)'], jsonb_build_object())))
    RETURNING 0 AS "cdcd key before", o.*),
closed AS (
    INSERT INTO cdcd.t1_202602 ("id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", "valid_from", "valid_to", "is_current")
    SELECT "id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", "valid_from", '2026-02-28 15:59:59.999999+00'::timestamptz, false
    FROM gone
    WHERE "valid_from" < '2026-02-28 16:00:00+00'::timestamptz)
SELECT count(*), count(*) FILTER (WHERE "valid_from" < '2026-02-28 16:00:00+00'::timestamptz), count(*) FILTER (WHERE "cdcd key before" = 1), count(*) FILTER (WHERE "cdcd key before" = 2)
FROM gone;
WITH gone AS (
    DELETE FROM cdcd.t1_open o
    USING cdcd.t1_open other
    WHERE other."id" = o."id" AND other."name" = o."name" AND other.ctid < o.ctid
    RETURNING 0 AS "cdcd key before", o.*),
closed AS (
    INSERT INTO cdcd.t1_202602 ("id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", "valid_from", "valid_to", "is_current")
    SELECT "id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", "valid_from", '2026-02-28 15:59:59.999999+00'::timestamptz, false
    FROM gone
    WHERE "valid_from" < '2026-02-28 16:00:00+00'::timestamptz)
SELECT count(*), count(*) FILTER (WHERE "valid_from" < '2026-02-28 16:00:00+00'::timestamptz), count(*) FILTER (WHERE "cdcd key before" = 1), count(*) FILTER (WHERE "cdcd key before" = 2)
FROM gone;

-- First load
INSERT INTO cdcd.t1_open ("id", "name", "seen", "{{.Table}}", raw_values, "valid_from", "valid_to", "is_current", "version_id")
SELECT s.c1, s.c2, s.c3, s.c4, s.raw_values, '2026-02-28 16:00:00+00'::timestamptz, '9999-12-31 00:00:00+00'::timestamptz, true, md5(ROW(s.c1, s.c2, '2026-02-28 16:00:00+00'::timestamptz)::text)::uuid
FROM snapshot s;

-- The stage
CREATE TEMPORARY TABLE pg_temp.cdcd_stage_43ceddb47a0325a4 (c1 integer, c2 text, c3 timestamp, c4 jsonb, raw_values jsonb, op smallint, number bigint);
COPY pg_temp.cdcd_stage_43ceddb47a0325a4 (c1, c2, c3, c4, raw_values, op, number);
WITH samples AS (DELETE FROM pg_temp.cdcd_stage_43ceddb47a0325a4 WHERE op = 7 RETURNING *)
SELECT count(*)
FROM samples s
WHERE EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "seen", s.c4 AS "{{.Table}}") source WHERE (name <> '{{.Open}}' -- as the user wrote it
))
    AND NOT EXISTS (SELECT FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."name" = s.c2 AND NOT (o."{{.Table}}"::text IS DISTINCT FROM s.c4::text) OFFSET 0);
UPDATE pg_temp.cdcd_stage_43ceddb47a0325a4 s SET op = 2 WHERE op <> 2 AND NOT EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "seen", s.c4 AS "{{.Table}}") source WHERE (name <> '{{.Open}}' -- as the user wrote it
));
SELECT FROM pg_temp.cdcd_stage_43ceddb47a0325a4 s
WHERE op = 5
    OR op = 1 AND EXISTS (SELECT FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."name" = s.c2 OFFSET 0)
LIMIT 1;
WITH samples AS (DELETE FROM pg_temp.cdcd_stage_43ceddb47a0325a4 WHERE op = 7)
SELECT count(*)
FROM (SELECT *, min(number) OVER (PARTITION BY c1, c2) AS earliest FROM pg_temp.cdcd_stage_43ceddb47a0325a4) s
WHERE op = 7 AND number = earliest AND EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "seen", s.c4 AS "{{.Table}}") source WHERE (name <> '{{.Open}}' -- as the user wrote it
))
    AND NOT EXISTS (SELECT FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."name" = s.c2 AND NOT (o."{{.Table}}"::text IS DISTINCT FROM s.c4::text) OFFSET 0);
DELETE FROM pg_temp.cdcd_stage_43ceddb47a0325a4 s WHERE NOT EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "seen", s.c4 AS "{{.Table}}") source WHERE (name <> '{{.Open}}' -- as the user wrote it
));
SELECT coalesce(max(held), 0), coalesce(min(held), 0)
FROM (
    SELECT (SELECT count(*) FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."name" = s.c2)
        + sum(sum(CASE op WHEN 1 THEN 1 ELSE -1 END)) OVER (PARTITION BY c1, c2 ORDER BY number)
        AS held
    FROM pg_temp.cdcd_stage_43ceddb47a0325a4 s
    GROUP BY c1, c2, number) commits;
WITH ranked AS (
    SELECT ctid AS place, op, row_number() OVER (PARTITION BY c1, c2 ORDER BY number DESC, op) AS rank
    FROM pg_temp.cdcd_stage_43ceddb47a0325a4),
overtaken AS (
    DELETE FROM pg_temp.cdcd_stage_43ceddb47a0325a4 WHERE ctid = ANY (ARRAY(SELECT place FROM ranked WHERE rank > 1)))
SELECT count(*) FILTER (WHERE op = 1), count(*) FILTER (WHERE op = 2)
FROM ranked
WHERE rank = 1;

-- The slice
CREATE TEMPORARY TABLE pg_temp.probe ("id" integer, "name" text, "seen" timestamp, "{{.Table}}" jsonb);
CREATE INDEX ON pg_temp.probe ((1)) WHERE (name <> '{{.Open}}' -- as the user wrote it
);
DROP TABLE pg_temp.probe;

-- A cascade
INSERT INTO pg_temp.cdcd_patches
SELECT 0,
    ARRAY[min(s.c2::text) FILTER (WHERE op = 3)]::text[],
    ARRAY[min(s.c2::text) FILTER (WHERE op = 4)]::text[]
FROM pg_temp.cdcd_stage_43ceddb47a0325a4 s
GROUP BY number;
INSERT INTO pg_temp.cdcd_patches
SELECT DISTINCT 1, ARRAY[o."name"::text], ARRAY[p.becomes[1]::text::text]
FROM pg_temp.cdcd_patches p
JOIN cdcd.t1_open o ON lower(o."name" COLLATE "C") = ANY (ARRAY[lower(p.was[1]::text COLLATE "C")])
WHERE p.pass = 0
    AND ARRAY[o."name"::text] <> ARRAY[p.becomes[1]::text::text];
INSERT INTO pg_temp.cdcd_stage_43ceddb47a0325a4 (c1, c2, raw_values, op)
SELECT o."id"::integer, o."name"::text, NULL, 2
FROM pg_temp.cdcd_patches p
JOIN cdcd.t1_open o ON lower(o."name" COLLATE "C") = ANY (ARRAY[lower(p.was[1]::text COLLATE "C")])
WHERE p.pass = 0;
INSERT INTO pg_temp.cdcd_stage_43ceddb47a0325a4 (c1, c2, c3, c4, raw_values, op)
SELECT o."id"::integer, p.becomes[1]::text::text, o."seen"::timestamp, o."{{.Table}}"::jsonb, nullif(o.raw_values - ARRAY[E'name', E'balance (3, dropped 2026-02-01)'], jsonb_build_object()), 0
FROM pg_temp.cdcd_patches p
JOIN cdcd.t1_open o ON lower(o."name" COLLATE "C") = ANY (ARRAY[lower(p.was[1]::text COLLATE "C")])
WHERE p.pass = 0;

-- A snapshot
CREATE TABLE cdcd.t1_read (c1 integer, c2 text COLLATE "C", c3 timestamp, c4 jsonb, raw_values jsonb);
ALTER TABLE cdcd.t1_read REPLICA IDENTITY FULL;
CREATE TABLE cdcd.t1_read_undo (c1 integer, c2 text COLLATE "C", c3 timestamp, c4 jsonb, raw_values jsonb, op smallint, number bigint, seq bigserial);
COPY cdcd.t1_read (c1, c2, c3, c4, raw_values);
COPY cdcd.t1_read_undo (c1, c2, c3, c4, raw_values, op, number);
ANALYZE cdcd.t1_read_undo (c1, c2);
WITH gone AS (DELETE FROM cdcd.t1_read s USING cdcd.t1_read_undo u WHERE s.c1 = u.c1 AND s.c2 = u.c2 AND s.c1 IS NOT DISTINCT FROM u.c1 AND s.c2 IS NOT DISTINCT FROM u.c2 AND s.c3 IS NOT DISTINCT FROM u.c3 AND s.c4 IS NOT DISTINCT FROM u.c4 RETURNING s.*)
SELECT count(*),
    count(*) FILTER (WHERE EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "seen", s.c4 AS "{{.Table}}") source WHERE (name <> '{{.Open}}' -- as the user wrote it
))) - count(DISTINCT ROW(s.c1, s.c2, s.c3, s.c4)) FILTER (WHERE EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "seen", s.c4 AS "{{.Table}}") source WHERE (name <> '{{.Open}}' -- as the user wrote it
)))
FROM gone s;
INSERT INTO cdcd.t1_read (c1, c2, c3, c4, raw_values)
SELECT c1, c2, c3, c4, raw_values
FROM (SELECT DISTINCT ON (c1, c2, c3, c4) * FROM cdcd.t1_read_undo ORDER BY c1, c2, c3, c4, seq) first
WHERE op <> 2;
DELETE FROM cdcd.t1_read s WHERE NOT EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "seen", s.c4 AS "{{.Table}}") source WHERE (name <> '{{.Open}}' -- as the user wrote it
));

-- New minus old
SELECT FROM cdcd.t1_read GROUP BY c1, c2 HAVING count(*) > 1 LIMIT 1;
CREATE INDEX ON cdcd.t1_read (c1, c2);
ANALYZE cdcd.t1_read (c1, c2);
INSERT INTO pg_temp.cdcd_stage_43ceddb47a0325a4 (c1, c2, c3, c4, raw_values, op)
SELECT c1, c2, c3, c4, raw_values, 0
FROM cdcd.t1_read s
WHERE NOT EXISTS (SELECT FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."name" = s.c2 AND NOT (o."seen" IS DISTINCT FROM s.c3 OR o."{{.Table}}"::text IS DISTINCT FROM s.c4::text OR nullif(o.raw_values - ARRAY[E'balance (3, dropped 2026-02-01)'], jsonb_build_object()) IS DISTINCT FROM nullif(s.raw_values - ARRAY[E'balance (3, dropped 2026-02-01)'], jsonb_build_object())));
SELECT FROM pg_temp.cdcd_stage_43ceddb47a0325a4 s WHERE NOT EXISTS (SELECT FROM cdcd.t1_open o WHERE o."id" = s.c1 AND o."name" = s.c2 OFFSET 0) LIMIT 1;

-- Verify
WITH found AS (
    SELECT CASE WHEN o."id" IS NULL THEN 'missing' WHEN s.c1 IS NULL THEN 'extra'
                ELSE 'different' END AS kind,
        concat_ws(', ', coalesce(o."id", s.c1), coalesce(o."name", s.c2)) AS key,
        coalesce(md5((o.*)::text), '') AS version
    FROM cdcd.t1_open o
    FULL JOIN cdcd.t1_read s ON o."id" = s.c1 AND o."name" = s.c2
    WHERE o."id" IS NULL OR s.c1 IS NULL OR (o."{{.Table}}"::text IS DISTINCT FROM s.c4::text OR nullif(o.raw_values - ARRAY[E'seen', E'balance (3, dropped 2026-02-01)'], jsonb_build_object()) IS DISTINCT FROM nullif(s.raw_values - ARRAY[E'seen', E'balance (3, dropped 2026-02-01)'], jsonb_build_object()))),
numbered AS (
    SELECT *, count(*) OVER (PARTITION BY kind) AS total, row_number() OVER (PARTITION BY kind ORDER BY key) AS n
    FROM found)
SELECT kind, key, version, total FROM numbered WHERE n <= 100 ORDER BY kind, key;

-- Rewind
SELECT count(*) FILTER (WHERE ("valid_from" >= '2026-02-28 16:00:00+00'::timestamptz AND "valid_to" >= '2026-02-28 15:59:59.999999+00'::timestamptz)), count(*) FILTER (WHERE ("valid_from" < '2026-02-28 16:00:00+00'::timestamptz AND "valid_to" >= '2026-02-28 15:59:59.999999+00'::timestamptz AND "valid_to" < '9999-12-31 00:00:00+00'::timestamptz))
FROM "app"."users_his"
WHERE ("valid_from" >= '2026-02-28 16:00:00+00'::timestamptz AND "valid_to" >= '2026-02-28 15:59:59.999999+00'::timestamptz) OR ("valid_from" < '2026-02-28 16:00:00+00'::timestamptz AND "valid_to" >= '2026-02-28 15:59:59.999999+00'::timestamptz AND "valid_to" < '9999-12-31 00:00:00+00'::timestamptz);
DELETE FROM "app"."users_his" WHERE ("valid_from" >= '2026-02-28 16:00:00+00'::timestamptz AND "valid_to" >= '2026-02-28 15:59:59.999999+00'::timestamptz);

-- A month
CREATE TABLE cdcd.t1_202602 (LIKE "app"."users_his" INCLUDING CONSTRAINTS INCLUDING GENERATED);
ALTER TABLE cdcd.t1_202602 REPLICA IDENTITY FULL;
ALTER TABLE "app"."users_his" ATTACH PARTITION cdcd.t1_202602 FOR VALUES FROM ('2026-01-31 16:00:00+00'::timestamptz) TO ('2026-02-28 16:00:00+00'::timestamptz);
DROP INDEX IF EXISTS cdcd.t1_202602_key;
CREATE INDEX t1_202602_key ON cdcd.t1_202602 ("id", "name", "valid_to");

-- The table
CREATE TABLE "app"."users_his" (
    "id" integer,
    "name" text COLLATE "C",
    "balance" integer,
    "seen" timestamp,
    "{{.Table}}" jsonb,
    "valid_from" timestamptz NOT NULL,
    "valid_to" timestamptz NOT NULL,
    "is_current" boolean NOT NULL,
    "version_id" uuid NOT NULL,
    raw_values jsonb
) PARTITION BY RANGE ("valid_to");
ALTER TABLE "app"."users_his" REPLICA IDENTITY FULL;
CREATE UNIQUE INDEX cdcd_t1_0 ON cdcd.t1_open ("id", "name");
CREATE INDEX cdcd_t1_1 ON cdcd.t1_open (lower("name" COLLATE "C"));
DROP INDEX IF EXISTS cdcd.t1_202602_key;
CREATE INDEX t1_202602_key ON cdcd.t1_202602 ("id", "name", "valid_to");

-- A renamed column
UPDATE "app"."users_his"
SET raw_values = (
    SELECT jsonb_object_agg(name, value)
    FROM (
        SELECT CASE key WHEN E'name' THEN E'title'
            ELSE key END AS name, value
        FROM jsonb_each(raw_values)) renamed
    WHERE name IS NOT NULL)
WHERE raw_values ?| ARRAY[E'name'];
ALTER TABLE "app"."users_his" RENAME "name" TO "cdcd 2";
ALTER TYPE "app"."users_change" RENAME ATTRIBUTE "name" TO "cdcd 2";
ALTER VIEW "app"."users_current" RENAME "name" TO "cdcd 2";
ALTER VIEW "app"."users_recent" RENAME "name" TO "cdcd 2";
ALTER TABLE "app"."users_his" RENAME "cdcd 2" TO "title";
ALTER TYPE "app"."users_change" RENAME ATTRIBUTE "cdcd 2" TO "title";
ALTER VIEW "app"."users_current" RENAME "cdcd 2" TO "title";
ALTER VIEW "app"."users_recent" RENAME "cdcd 2" TO "title";

-- A widened, a replaced and a new column
SELECT format('GRANT %s%s ON %s TO %s%s', privilege_type, list, oid::regclass,
    CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
    CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
FROM (
    SELECT oid, '' AS list, relacl AS acl FROM pg_class
    UNION ALL
    SELECT attrelid, format(' (%I)', attname), attacl FROM pg_attribute) rights, aclexplode(acl)
WHERE oid IN (E'"app"."users_current"'::regclass, E'"app"."users_recent"'::regclass);
ALTER TABLE "app"."users_his" RENAME "name" TO "cdcd 2";
ALTER TYPE "app"."users_change" RENAME ATTRIBUTE "name" TO "cdcd 2";
ALTER VIEW "app"."users_current" RENAME "name" TO "cdcd 2";
ALTER VIEW "app"."users_recent" RENAME "name" TO "cdcd 2";
ALTER TABLE "app"."users_his" RENAME "cdcd 2" TO "name_until_20260301";
ALTER TYPE "app"."users_change" RENAME ATTRIBUTE "cdcd 2" TO "name_until_20260301";
ALTER VIEW "app"."users_current" RENAME "cdcd 2" TO "name_until_20260301";
ALTER VIEW "app"."users_recent" RENAME "cdcd 2" TO "name_until_20260301";
ALTER TABLE "app"."users_his" ADD "name" bytea;
ALTER TABLE "app"."users_his" ALTER "name" DROP DEFAULT;
ALTER TYPE "app"."users_change" ADD ATTRIBUTE "name" bytea;
ALTER TABLE "app"."users_his" ADD "note" text DEFAULT E'it''s new';
ALTER TABLE "app"."users_his" ALTER "note" DROP DEFAULT;
ALTER TYPE "app"."users_change" ADD ATTRIBUTE "note" text;
SELECT FROM pg_temp.cdcd_stage_81fc0f0aff59af77 s WHERE s.c1::integer::bigint <> s.c1 LIMIT 1;
ALTER TABLE "app"."users_his"
    ALTER "id" TYPE bigint USING "id"::bigint;
ALTER TYPE "app"."users_change" ALTER ATTRIBUTE "id" TYPE bigint;

-- Rewind: reopening
UPDATE "app"."users_his" SET "valid_to" = '9999-12-31 00:00:00+00'::timestamptz, "is_current" = true WHERE ("valid_from" < '2026-02-28 16:00:00+00'::timestamptz AND "valid_to" >= '2026-02-28 15:59:59.999999+00'::timestamptz AND "valid_to" < '9999-12-31 00:00:00+00'::timestamptz);

-- Dropping what is beside it
DROP VIEW "app"."users_current", "app"."users_recent";
DROP VIEW IF EXISTS "app"."users_current", "app"."users_recent";
DROP FUNCTION IF EXISTS "app"."users_as_of"(date), "app"."users_changes"(date), "app"."users_at"(timestamptz);
DROP TYPE IF EXISTS "app"."users_change";

-- The open partition
CREATE TABLE cdcd.t1_open (LIKE "app"."users_his" INCLUDING CONSTRAINTS INCLUDING GENERATED) WITH (fillfactor = 75);
ALTER TABLE cdcd.t1_open REPLICA IDENTITY FULL;
ALTER TABLE "app"."users_his" ATTACH PARTITION cdcd.t1_open FOR VALUES FROM ('9999-12-31 00:00:00+00'::timestamptz) TO (MAXVALUE);

-- Views and functions, before the first load
CREATE TYPE "app"."users_change" AS (
    "op" text,
    "id" integer,
    "name" text COLLATE "C",
    "balance" integer,
    "seen" timestamp,
    "{{.Table}}" jsonb,
    "valid_from" timestamptz,
    "valid_to" timestamptz,
    "is_current" boolean,
    "version_id" uuid,
    raw_values jsonb);
CREATE VIEW "app"."users_current" WITH (security_invoker = false) AS
SELECT "id", "name", CASE WHEN false THEN "balance" ELSE NULL::integer END AS "balance", "seen", "{{.Table}}", "valid_from", "valid_to", "is_current", "version_id", "raw_values" FROM "app"."users_his" o WHERE "valid_to" >= '9999-12-31 00:00:00+00'::timestamptz;
CREATE VIEW "app"."users_recent" WITH (security_invoker = false) AS
SELECT * FROM "app"."users_his" h WHERE h."valid_to" >= least((((SELECT complete_through + 1 - 90 FROM cdcd.bounds WHERE target = 1) + 1 + 1)::timestamp - interval '1 microsecond') AT TIME ZONE E'Asia/Shanghai', (((SELECT complete_through + 1 - 90 FROM cdcd.bounds WHERE target = 1) + 1 + 1)::timestamp AT TIME ZONE E'Asia/Shanghai') - interval '1 microsecond');
CREATE FUNCTION "app"."users_as_of"(day date) RETURNS SETOF "app"."users_his"
LANGUAGE sql STABLE PARALLEL SAFE AS E'SELECT (NULL::"app"."users_his").* WHERE cdcd.begun(NULL, NULL)';
CREATE FUNCTION "app"."users_at"(moment timestamptz) RETURNS SETOF "app"."users_his"
LANGUAGE sql STABLE PARALLEL SAFE AS E'SELECT (NULL::"app"."users_his").* WHERE cdcd.begun(NULL, NULL)';
CREATE FUNCTION "app"."users_changes"(day date) RETURNS SETOF "app"."users_change"
LANGUAGE sql STABLE PARALLEL SAFE AS E'SELECT (NULL::"app"."users_change").* WHERE cdcd.begun(NULL, NULL)';

-- Functions
CREATE OR REPLACE FUNCTION "app"."users_as_of"(day date) RETURNS SETOF "app"."users_his"
LANGUAGE sql STABLE PARALLEL SAFE AS E'SELECT o."id", CASE WHEN E''{[2026-01-15,9999-12-31)}''::datemultirange @> ($1) THEN o."name" END
FROM "app"."users_his" o
WHERE CASE WHEN cdcd.kept($1, ''2025-12-01'') THEN cdcd.begun($1, (SELECT known_from FROM cdcd.bounds WHERE target = 1)) END AND o."valid_from" <= least((($1 + 1)::timestamp - interval ''1 microsecond'') AT TIME ZONE E''Asia/Shanghai'', (($1 + 1)::timestamp AT TIME ZONE E''Asia/Shanghai'') - interval ''1 microsecond'') AND o."valid_to" >= least((($1 + 1)::timestamp - interval ''1 microsecond'') AT TIME ZONE E''Asia/Shanghai'', (($1 + 1)::timestamp AT TIME ZONE E''Asia/Shanghai'') - interval ''1 microsecond'')';
CREATE OR REPLACE FUNCTION "app"."users_at"(moment timestamptz) RETURNS SETOF "app"."users_his"
LANGUAGE sql STABLE PARALLEL SAFE AS E'SELECT o."id", CASE WHEN E''{[2026-01-15,9999-12-31)}''::datemultirange @> (($1 AT TIME ZONE E''Asia/Shanghai'')::date) THEN o."name" END
FROM "app"."users_his" o
WHERE CASE WHEN cdcd.kept(($1 AT TIME ZONE E''Asia/Shanghai'')::date, ''2025-12-01'') THEN cdcd.begun(($1 AT TIME ZONE E''Asia/Shanghai'')::date, (SELECT known_from FROM cdcd.bounds WHERE target = 1)) END AND o."valid_from" <= $1 AND o."valid_to" >= $1';
CREATE OR REPLACE FUNCTION "app"."users_changes"(day date) RETURNS SETOF "app"."users_change"
LANGUAGE sql STABLE PARALLEL SAFE AS E'SELECT CASE WHEN EXISTS (SELECT FROM "app"."users_his" c WHERE c."id" = o."id" AND c."name" = o."name" AND c."valid_from" <= least((($1 - 1 + 1)::timestamp - interval ''1 microsecond'') AT TIME ZONE E''Asia/Shanghai'', (($1 - 1 + 1)::timestamp AT TIME ZONE E''Asia/Shanghai'') - interval ''1 microsecond'') AND c."valid_to" >= least((($1 - 1 + 1)::timestamp - interval ''1 microsecond'') AT TIME ZONE E''Asia/Shanghai'', (($1 - 1 + 1)::timestamp AT TIME ZONE E''Asia/Shanghai'') - interval ''1 microsecond'') AND NOT c."valid_to" >= least((($1 + 1)::timestamp - interval ''1 microsecond'') AT TIME ZONE E''Asia/Shanghai'', (($1 + 1)::timestamp AT TIME ZONE E''Asia/Shanghai'') - interval ''1 microsecond''))
            THEN ''update'' ELSE ''insert'' END,
    o."id", CASE WHEN E''{[2026-01-15,9999-12-31)}''::datemultirange @> ($1) THEN o."name" END
FROM "app"."users_his" o
WHERE CASE WHEN cdcd.kept($1 - 1, ''2025-12-01'') THEN cdcd.begun($1, (SELECT known_from FROM cdcd.bounds WHERE target = 1)) END AND o."valid_from" <= least((($1 + 1)::timestamp - interval ''1 microsecond'') AT TIME ZONE E''Asia/Shanghai'', (($1 + 1)::timestamp AT TIME ZONE E''Asia/Shanghai'') - interval ''1 microsecond'') AND o."valid_to" >= least((($1 + 1)::timestamp - interval ''1 microsecond'') AT TIME ZONE E''Asia/Shanghai'', (($1 + 1)::timestamp AT TIME ZONE E''Asia/Shanghai'') - interval ''1 microsecond'') AND o."valid_from" > least((($1 - 1 + 1)::timestamp - interval ''1 microsecond'') AT TIME ZONE E''Asia/Shanghai'', (($1 - 1 + 1)::timestamp AT TIME ZONE E''Asia/Shanghai'') - interval ''1 microsecond'')
UNION ALL
SELECT ''delete'', c."id", CASE WHEN E''{[2026-01-15,9999-12-31)}''::datemultirange @> ($1 - 1) THEN c."name" END
FROM "app"."users_his" c
WHERE c."valid_from" <= least((($1 - 1 + 1)::timestamp - interval ''1 microsecond'') AT TIME ZONE E''Asia/Shanghai'', (($1 - 1 + 1)::timestamp AT TIME ZONE E''Asia/Shanghai'') - interval ''1 microsecond'') AND c."valid_to" >= least((($1 - 1 + 1)::timestamp - interval ''1 microsecond'') AT TIME ZONE E''Asia/Shanghai'', (($1 - 1 + 1)::timestamp AT TIME ZONE E''Asia/Shanghai'') - interval ''1 microsecond'') AND NOT c."valid_to" >= least((($1 + 1)::timestamp - interval ''1 microsecond'') AT TIME ZONE E''Asia/Shanghai'', (($1 + 1)::timestamp AT TIME ZONE E''Asia/Shanghai'') - interval ''1 microsecond'')
    AND NOT EXISTS (SELECT FROM "app"."users_his" o WHERE c."id" = o."id" AND c."name" = o."name" AND o."valid_from" <= least((($1 + 1)::timestamp - interval ''1 microsecond'') AT TIME ZONE E''Asia/Shanghai'', (($1 + 1)::timestamp AT TIME ZONE E''Asia/Shanghai'') - interval ''1 microsecond'') AND o."valid_to" >= least((($1 + 1)::timestamp - interval ''1 microsecond'') AT TIME ZONE E''Asia/Shanghai'', (($1 + 1)::timestamp AT TIME ZONE E''Asia/Shanghai'') - interval ''1 microsecond'') AND o."valid_from" > least((($1 - 1 + 1)::timestamp - interval ''1 microsecond'') AT TIME ZONE E''Asia/Shanghai'', (($1 - 1 + 1)::timestamp AT TIME ZONE E''Asia/Shanghai'') - interval ''1 microsecond''))';

-- Check and show
WITH suspects AS (
    SELECT "id", "name"
    FROM "app"."users_his"
    GROUP BY "id", "name"
    HAVING count(*) > 1
        OR NOT bool_and("is_current" AND "valid_from" < "valid_to" AND "valid_to" >= '9999-12-31 00:00:00+00'::timestamptz)),
chain AS (
    SELECT "id", "name", "valid_from" AS "cdcd began", (h."valid_to" + interval '1 microsecond') AS "cdcd ended",
        "valid_to" >= '9999-12-31 00:00:00+00'::timestamptz AS "cdcd open", "is_current" AS "cdcd flagged",
        max((h."valid_to" + interval '1 microsecond')) OVER w AS "cdcd previous",
        bool_or("valid_to" >= '9999-12-31 00:00:00+00'::timestamptz) OVER w AS "cdcd was open",
        "cdcd content" *= lag("cdcd content") OVER w AS "cdcd same"
    FROM "app"."users_his" h
    JOIN suspects USING ("id", "name"),
    LATERAL (SELECT ROW(h."id", h."name", h."balance", h."seen", h."{{.Table}}", h.raw_values) AS "cdcd content") d
    WHERE h."valid_to" >= least(((E'2026-01-20'::date + 1)::timestamp - interval '1 microsecond') AT TIME ZONE E'Asia/Shanghai', ((E'2026-01-20'::date + 1)::timestamp AT TIME ZONE E'Asia/Shanghai') - interval '1 microsecond')
    WINDOW w AS (
        PARTITION BY "id", "name" ORDER BY "valid_from", "valid_to" ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))
SELECT "cdcd fault", count(*), min(concat_ws(', ', "id", "name"))
FROM chain,
LATERAL (SELECT CASE
    WHEN "cdcd began" >= "cdcd ended" THEN 'empty versions'
    WHEN "cdcd open" AND "cdcd was open" THEN 'two open versions'
    WHEN "cdcd began" < "cdcd previous" THEN 'overlapping versions'
    WHEN "cdcd flagged" <> "cdcd open" THEN 'wrong current flags'
    WHEN "cdcd began" = "cdcd previous" AND "cdcd same"
        AND "cdcd began" > least(((E'2026-01-15'::date + 1)::timestamp - interval '1 microsecond') AT TIME ZONE E'Asia/Shanghai', ((E'2026-01-15'::date + 1)::timestamp AT TIME ZONE E'Asia/Shanghai') - interval '1 microsecond')
        THEN 'equal neighbours' END AS "cdcd fault") f
WHERE "cdcd fault" IS NOT NULL
GROUP BY 1
ORDER BY 1;
SELECT "valid_from", "valid_to", "id", "name", "balance", "seen", "{{.Table}}"
FROM "app"."users_his"
WHERE "id" = E'42' AND "name" = E'x'
ORDER BY 1;

-- An import's input
CREATE TEMPORARY TABLE pg_temp.given ON COMMIT DROP AS
SELECT "id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", "valid_from" AS "cdcd from", "valid_from" AS "cdcd until", 0::bigint AS "cdcd line"
FROM "app"."users_his"
LIMIT 0;
COPY pg_temp.given ("id", "name", raw_values, "cdcd line") FROM STDIN;
SELECT coalesce("dt"::text::date::text, ''), array_agg(coalesce("dt"::text, ''))
FROM (SELECT DISTINCT "dt" FROM old.users) days
GROUP BY 1
ORDER BY 1;
INSERT INTO pg_temp.given ("id", "name")
SELECT "id"::text::integer, "name"::text::text FROM old.users WHERE "dt" IN (E'20260105');
CREATE UNIQUE INDEX ON pg_temp.given ("id", "name");
SELECT FROM pg_temp.given WHERE ("id" IS NULL OR "name" IS NULL) LIMIT 1;
SELECT concat_ws(', ', "id", "name"), count(*), coalesce(min("cdcd line"), 0), coalesce(max("cdcd line"), 0)
FROM pg_temp.given
GROUP BY "id", "name"
HAVING count(*) > 1 OR ("id" IS NULL OR "name" IS NULL)
ORDER BY 4
LIMIT 1;
SELECT count(*), count(n.ctid)
FROM "app"."users_his" o
LEFT JOIN pg_temp.given n ON n."id" = o."id" AND n."name" = o."name"
WHERE o."valid_from" <= '2026-01-04 16:00:00+00'::timestamptz AND o."valid_to" >= '2026-01-04 16:00:00+00'::timestamptz;
INSERT INTO pg_temp.given ("id", "name", "balance", "seen", "{{.Table}}", raw_values)
SELECT "id", "name", "balance", "seen", "{{.Table}}", raw_values
FROM "app"."users_his" o
WHERE o."valid_from" < '2026-01-04 16:00:00+00'::timestamptz AND (o."valid_to" + interval '1 microsecond') >= '2026-01-04 16:00:00+00'::timestamptz
    AND NOT EXISTS (SELECT FROM pg_temp.given n WHERE n."id" = o."id" AND n."name" = o."name");
DELETE FROM pg_temp.given s WHERE NOT EXISTS (SELECT FROM (SELECT s."id" AS "id", s."name" AS "name", s."seen" AS "seen", s."{{.Table}}" AS "{{.Table}}") source WHERE (name <> '{{.Open}}' -- as the user wrote it
));

-- Merging a range
ANALYZE pg_temp.given ("id", "name");
CREATE TEMPORARY TABLE pg_temp.changed_keys ON COMMIT DROP AS
SELECT DISTINCT "id", "name"
FROM (SELECT * FROM "app"."users_his" o WHERE o."valid_from" < '2026-01-14 16:00:00+00'::timestamptz AND o."valid_to" >= '2026-01-04 16:00:00+00'::timestamptz) o
FULL JOIN pg_temp.given n USING ("id", "name")
WHERE (n."id" = o."id" AND n."name" = o."name" AND n."id" IS NOT DISTINCT FROM o."id" AND n."name" IS NOT DISTINCT FROM o."name" AND n.raw_values IS NOT DISTINCT FROM o.raw_values AND '2026-01-04 16:00:00+00'::timestamptz = greatest(o."valid_from", '2026-01-04 16:00:00+00'::timestamptz) AND '2026-01-14 16:00:00+00'::timestamptz = least((o."valid_to" + interval '1 microsecond'), '2026-01-14 16:00:00+00'::timestamptz)) IS NOT TRUE;
ANALYZE pg_temp.changed_keys;
CREATE TEMPORARY TABLE pg_temp.new_versions ON COMMIT DROP AS
SELECT "id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", '2026-01-04 16:00:00+00'::timestamptz AS "cdcd from", '2026-01-14 16:00:00+00'::timestamptz AS "cdcd until"
FROM pg_temp.given n
WHERE EXISTS (SELECT FROM pg_temp.changed_keys k WHERE n."id" = k."id" AND n."name" = k."name");
ANALYZE pg_temp.new_versions ("id", "name");
WITH cut AS (
    DELETE FROM "app"."users_his" o
    USING pg_temp.changed_keys k
    WHERE k."id" = o."id" AND k."name" = o."name" AND o."valid_from" < '2026-01-14 16:00:00+00'::timestamptz AND o."valid_to" >= '2026-01-04 16:00:00+00'::timestamptz
        AND NOT EXISTS (SELECT FROM pg_temp.new_versions n WHERE n."id" = o."id" AND n."name" = o."name" AND n."id" IS NOT DISTINCT FROM o."id" AND n."name" IS NOT DISTINCT FROM o."name" AND n.raw_values IS NOT DISTINCT FROM o.raw_values AND n."cdcd from" = greatest(o."valid_from", '2026-01-04 16:00:00+00'::timestamptz) AND n."cdcd until" = least((o."valid_to" + interval '1 microsecond'), '2026-01-14 16:00:00+00'::timestamptz))
    RETURNING o.*)
INSERT INTO "app"."users_his" ("id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", "valid_from", "valid_to", "is_current")
SELECT "id", "name", "balance", "seen", "{{.Table}}", raw_values,
    CASE WHEN (o."valid_to" + interval '1 microsecond') > '2026-01-14 16:00:00+00'::timestamptz THEN gen_random_uuid() ELSE "version_id" END,
    "valid_from", '2026-01-04 15:59:59.999999+00'::timestamptz, false
FROM cut o
WHERE "valid_from" < '2026-01-04 16:00:00+00'::timestamptz
UNION ALL
SELECT "id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", '2026-01-14 16:00:00+00'::timestamptz, "valid_to", "is_current"
FROM cut o
WHERE (o."valid_to" + interval '1 microsecond') > '2026-01-14 16:00:00+00'::timestamptz;
WITH cut AS (
    DELETE FROM "app"."users_his" o
    WHERE ("id" IS NULL OR "name" IS NULL) AND o."valid_from" < '2026-01-14 16:00:00+00'::timestamptz AND o."valid_to" >= '2026-01-04 16:00:00+00'::timestamptz
        AND NOT EXISTS (SELECT FROM pg_temp.new_versions n WHERE n."id" = o."id" AND n."name" = o."name" AND n."id" IS NOT DISTINCT FROM o."id" AND n."name" IS NOT DISTINCT FROM o."name" AND n.raw_values IS NOT DISTINCT FROM o.raw_values AND n."cdcd from" = greatest(o."valid_from", '2026-01-04 16:00:00+00'::timestamptz) AND n."cdcd until" = least((o."valid_to" + interval '1 microsecond'), '2026-01-14 16:00:00+00'::timestamptz))
    RETURNING o.*)
INSERT INTO "app"."users_his" ("id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", "valid_from", "valid_to", "is_current")
SELECT "id", "name", "balance", "seen", "{{.Table}}", raw_values,
    CASE WHEN (o."valid_to" + interval '1 microsecond') > '2026-01-14 16:00:00+00'::timestamptz THEN gen_random_uuid() ELSE "version_id" END,
    "valid_from", '2026-01-04 15:59:59.999999+00'::timestamptz, false
FROM cut o
WHERE "valid_from" < '2026-01-04 16:00:00+00'::timestamptz
UNION ALL
SELECT "id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", '2026-01-14 16:00:00+00'::timestamptz, "valid_to", "is_current"
FROM cut o
WHERE (o."valid_to" + interval '1 microsecond') > '2026-01-14 16:00:00+00'::timestamptz;
DELETE FROM pg_temp.new_versions n
USING "app"."users_his" o
WHERE o."valid_from" < '2026-01-14 16:00:00+00'::timestamptz AND o."valid_to" >= '2026-01-04 16:00:00+00'::timestamptz AND n."id" = o."id" AND n."name" = o."name" AND n."id" IS NOT DISTINCT FROM o."id" AND n."name" IS NOT DISTINCT FROM o."name" AND n.raw_values IS NOT DISTINCT FROM o.raw_values AND n."cdcd from" = greatest(o."valid_from", '2026-01-04 16:00:00+00'::timestamptz) AND n."cdcd until" = least((o."valid_to" + interval '1 microsecond'), '2026-01-14 16:00:00+00'::timestamptz);

WITH earlier AS (
    DELETE FROM "app"."users_his" o
    USING pg_temp.new_versions n
    WHERE n."id" = o."id" AND n."name" = o."name" AND n."cdcd from" = '2026-01-04 16:00:00+00'::timestamptz AND o."valid_to" = '2026-01-04 15:59:59.999999+00'::timestamptz AND n."id" IS NOT DISTINCT FROM o."id" AND n."name" IS NOT DISTINCT FROM o."name" AND n.raw_values IS NOT DISTINCT FROM o.raw_values
    RETURNING o.*)
UPDATE pg_temp.new_versions n
SET "cdcd from" = o."valid_from", "balance" = o."balance", "seen" = o."seen", "{{.Table}}" = o."{{.Table}}", "version_id" = o."version_id"
FROM earlier o
WHERE n."id" = o."id" AND n."name" = o."name" AND n."cdcd from" = '2026-01-04 16:00:00+00'::timestamptz;

WITH later AS (
    UPDATE "app"."users_his" o
    SET "valid_from" = n."cdcd from"
    FROM pg_temp.new_versions n
    WHERE n."id" = o."id" AND n."name" = o."name" AND n."cdcd until" = '2026-01-14 16:00:00+00'::timestamptz
        AND o."valid_from" = '2026-01-14 16:00:00+00'::timestamptz AND o."valid_to" >= '2026-01-14 16:00:00+00'::timestamptz AND n."id" IS NOT DISTINCT FROM o."id" AND n."name" IS NOT DISTINCT FROM o."name" AND n.raw_values IS NOT DISTINCT FROM o.raw_values
        AND (n."cdcd from" >= '2026-01-04 16:00:00+00'::timestamptz OR n."balance" IS NOT DISTINCT FROM o."balance" AND n."seen" IS NOT DISTINCT FROM o."seen" AND n."{{.Table}}" IS NOT DISTINCT FROM o."{{.Table}}") AND n."version_id" IS NULL
    RETURNING n.ctid AS joined)
INSERT INTO "app"."users_his" ("id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", "valid_from", "valid_to", "is_current")
SELECT "id", "name", "balance", "seen", "{{.Table}}", raw_values, coalesce("version_id", gen_random_uuid()),
    "cdcd from", "cdcd until" - interval '1 microsecond', false
FROM pg_temp.new_versions n
WHERE NOT EXISTS (SELECT FROM later WHERE joined = n.ctid);
CREATE TEMPORARY TABLE pg_temp.spans ON COMMIT DROP AS
SELECT ("valid_from" AT TIME ZONE E'Asia/Shanghai')::date AS began, ((h."valid_to" + interval '1 microsecond') AT TIME ZONE E'Asia/Shanghai')::date AS ended, count(*) AS versions
FROM "app"."users_his" h
WHERE "valid_to" >= '2026-01-04 15:59:59.999999+00'::timestamptz
GROUP BY 1, 2;

-- A snapshot in front
DROP TABLE IF EXISTS cdcd.t1_next;
CREATE TABLE cdcd.t1_next WITH (fillfactor = 75) AS
SELECT
    "id",
    CASE "valid_from" WHEN '2026-01-14 16:00:00+00'::timestamptz THEN '2026-01-04 16:00:00+00'::timestamptz ELSE "valid_from" END AS "valid_from"
FROM cdcd.t1_open;
ALTER TABLE cdcd.t1_next REPLICA IDENTITY FULL;
ALTER TABLE cdcd.t1_next
    ALTER "valid_from" SET NOT NULL, ALTER "valid_to" SET NOT NULL, ALTER "is_current" SET NOT NULL,
    ALTER "version_id" SET NOT NULL, ADD CONSTRAINT open CHECK ("valid_to" >= '9999-12-31 00:00:00+00'::timestamptz);
CREATE UNIQUE INDEX cdcd_t1_0_next ON cdcd.t1_next ("id", "name");
CREATE INDEX cdcd_t1_1_next ON cdcd.t1_next (lower("name" COLLATE "C"));
ANALYZE cdcd.t1_next ("id", "name", "valid_from", "valid_to");
CREATE TEMPORARY TABLE pg_temp.changed_keys ON COMMIT DROP AS
SELECT DISTINCT "id", "name"
FROM (SELECT * FROM cdcd.t1_open WHERE "valid_from" = '2026-01-14 16:00:00+00'::timestamptz) o
FULL JOIN pg_temp.given n USING ("id", "name")
WHERE (n."id" = o."id" AND n."name" = o."name" AND n."id" IS NOT DISTINCT FROM o."id" AND n."name" IS NOT DISTINCT FROM o."name" AND n.raw_values IS NOT DISTINCT FROM o.raw_values) IS NOT TRUE;
ANALYZE pg_temp.changed_keys;
WITH later AS (
    UPDATE "app"."users_his" o
    SET "valid_from" = n."cdcd from"
    FROM pg_temp.new_versions n
    WHERE n."id" = o."id" AND n."name" = o."name" AND n."cdcd until" = '2026-01-14 16:00:00+00'::timestamptz
        AND o."valid_from" = '2026-01-14 16:00:00+00'::timestamptz AND o."valid_to" >= '2026-01-14 16:00:00+00'::timestamptz AND n."id" IS NOT DISTINCT FROM o."id" AND n."name" IS NOT DISTINCT FROM o."name" AND n.raw_values IS NOT DISTINCT FROM o.raw_values
        AND (n."cdcd from" >= '2026-01-04 16:00:00+00'::timestamptz OR n."balance" IS NOT DISTINCT FROM o."balance" AND n."seen" IS NOT DISTINCT FROM o."seen" AND n."{{.Table}}" IS NOT DISTINCT FROM o."{{.Table}}") AND n."version_id" IS NULL
        AND o."valid_to" < '9999-12-31 00:00:00+00'::timestamptz
    RETURNING n.ctid AS joined)
INSERT INTO "app"."users_his" ("id", "name", "balance", "seen", "{{.Table}}", raw_values, "version_id", "valid_from", "valid_to", "is_current")
SELECT "id", "name", "balance", "seen", "{{.Table}}", raw_values, coalesce("version_id", gen_random_uuid()),
    "cdcd from", "cdcd until" - interval '1 microsecond', false
FROM pg_temp.new_versions n
WHERE NOT EXISTS (SELECT FROM later WHERE joined = n.ctid);
UPDATE cdcd.t1_next o
SET "valid_from" = '2026-01-14 16:00:00+00'::timestamptz
FROM pg_temp.changed_keys k
WHERE k."id" = o."id" AND k."name" = o."name" AND o."valid_from" = '2026-01-04 16:00:00+00'::timestamptz;
DROP TABLE cdcd.t1_open;
ALTER TABLE cdcd.t1_next RENAME TO t1_open;
ALTER TABLE "app"."users_his" ATTACH PARTITION cdcd.t1_open FOR VALUES FROM ('9999-12-31 00:00:00+00'::timestamptz) TO (MAXVALUE);
ALTER TABLE cdcd.t1_open DROP CONSTRAINT IF EXISTS open;
ALTER INDEX cdcd.cdcd_t1_0_next RENAME TO cdcd_t1_0;
ALTER INDEX cdcd.cdcd_t1_1_next RENAME TO cdcd_t1_1;
UPDATE cdcd.t1_open o
SET "valid_from" = '2026-01-04 16:00:00+00'::timestamptz
FROM cdcd.t1_next n
WHERE n."id" = o."id" AND n."name" = o."name" AND n."valid_from" = '2026-01-04 16:00:00+00'::timestamptz;
DROP TABLE cdcd.t1_next;
