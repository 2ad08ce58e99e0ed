-- Delete
WITH gone AS (
    DELETE FROM "app"."users_his" o
    USING pg_temp.cdcd_stage_fbee884374f9fac6 s
    WHERE s.op = 2 AND o."id" BETWEEN s.c1 AND s.c1
    RETURNING s.number AS "cdcd key before")
SELECT count(*), count(*), count(*) FILTER (WHERE "cdcd key before" = 1), count(*) FILTER (WHERE "cdcd key before" = 2)
FROM gone;

-- Overwrite
WITH replaced AS (
    UPDATE "app"."users_his" o
    SET "name" = s.c2, "balance" = s.c3, raw_values = s.raw_values
    FROM pg_temp.cdcd_stage_fbee884374f9fac6 s
    WHERE s.op <> 2 AND o."id" BETWEEN s.c1 AND s.c1 AND (o."balance" IS DISTINCT FROM s.c3 OR o."name" IS DISTINCT FROM s.c2 OR o.raw_values IS DISTINCT FROM s.raw_values)
    RETURNING s.number AS "cdcd key before")
SELECT count(*), 0, count(*) FILTER (WHERE "cdcd key before" = 1), count(*) FILTER (WHERE "cdcd key before" = 2)
FROM replaced;

-- New keys
INSERT INTO "app"."users_his" ("id", "name", "balance", raw_values)
SELECT s.c1, s.c2, s.c3, s.raw_values
FROM pg_temp.cdcd_stage_fbee884374f9fac6 s
WHERE s.op <> 2 AND NOT EXISTS (SELECT FROM "app"."users_his" o WHERE o."id" = s.c1 OFFSET 0);
INSERT INTO "app"."users_his" ("id", "name", "balance", raw_values)
SELECT s.c1, s.c2, s.c3, s.raw_values
FROM pg_temp.cdcd_stage_fbee884374f9fac6 s
WHERE s.op <> 2 AND NOT EXISTS (SELECT FROM "app"."users_his" o WHERE o."id" = s.c1 OFFSET 0) AND s.number = 1;
INSERT INTO "app"."users_his" ("id", "name", "balance", raw_values)
SELECT s.c1, s.c2, s.c3, s.raw_values
FROM pg_temp.cdcd_stage_fbee884374f9fac6 s
WHERE s.op <> 2 AND NOT EXISTS (SELECT FROM "app"."users_his" o WHERE o."id" = s.c1 OFFSET 0) AND s.number <> 1;

-- Truncate
WITH gone AS (
    DELETE FROM "app"."users_his" o
    RETURNING 0 AS "cdcd key before")
SELECT count(*), count(*), count(*) FILTER (WHERE "cdcd key before" = 1), count(*) FILTER (WHERE "cdcd key before" = 2)
FROM gone;

-- Old minus new
WITH gone AS (
    DELETE FROM "app"."users_his" o
    WHERE NOT EXISTS (SELECT FROM snapshot s WHERE o."id" = s.c1 AND NOT (o."balance" IS DISTINCT FROM s.c3 OR o."name" IS DISTINCT FROM s.c2 OR o.raw_values IS DISTINCT FROM s.raw_values))
    RETURNING 0 AS "cdcd key before")
SELECT count(*), count(*), count(*) FILTER (WHERE "cdcd key before" = 1), count(*) FILTER (WHERE "cdcd key before" = 2)
FROM gone;
WITH gone AS (
    DELETE FROM "app"."users_his" o
    USING "app"."users_his" other
    WHERE other."id" = o."id" AND other.ctid < o.ctid
    RETURNING 0 AS "cdcd key before")
SELECT count(*), count(*), count(*) FILTER (WHERE "cdcd key before" = 1), count(*) FILTER (WHERE "cdcd key before" = 2)
FROM gone;

-- First load
INSERT INTO "app"."users_his" ("id", "name", "balance", raw_values)
SELECT s.c1, s.c2, s.c3, s.raw_values
FROM snapshot s;

-- The stage
CREATE TEMPORARY TABLE pg_temp.cdcd_stage_fbee884374f9fac6 (c1 integer, c2 text, c3 integer, raw_values jsonb, op smallint, number bigint);
COPY pg_temp.cdcd_stage_fbee884374f9fac6 (c1, c2, c3, raw_values, op, number);
WITH samples AS (DELETE FROM pg_temp.cdcd_stage_fbee884374f9fac6 WHERE op = 7 RETURNING *)
SELECT count(*)
FROM samples s
WHERE true
    AND NOT EXISTS (SELECT FROM "app"."users_his" o WHERE o."id" = s.c1 AND NOT (o."balance" IS DISTINCT FROM s.c3 OR o."name" IS DISTINCT FROM s.c2) OFFSET 0);
UPDATE pg_temp.cdcd_stage_fbee884374f9fac6 s SET op = 2 WHERE op <> 2 AND NOT true;
SELECT FROM pg_temp.cdcd_stage_fbee884374f9fac6 s
WHERE op = 5
    OR op = 1 AND EXISTS (SELECT FROM "app"."users_his" o WHERE o."id" = s.c1 OFFSET 0)
LIMIT 1;
WITH samples AS (DELETE FROM pg_temp.cdcd_stage_fbee884374f9fac6 WHERE op = 7)
SELECT count(*)
FROM (SELECT *, min(number) OVER (PARTITION BY c1) AS earliest FROM pg_temp.cdcd_stage_fbee884374f9fac6) s
WHERE op = 7 AND number = earliest AND true
    AND NOT EXISTS (SELECT FROM "app"."users_his" o WHERE o."id" = s.c1 AND NOT (o."balance" IS DISTINCT FROM s.c3 OR o."name" IS DISTINCT FROM s.c2) OFFSET 0);
DELETE FROM pg_temp.cdcd_stage_fbee884374f9fac6 s WHERE NOT true;
SELECT coalesce(max(held), 0), coalesce(min(held), 0)
FROM (
    SELECT (SELECT count(*) FROM "app"."users_his" o WHERE o."id" = s.c1)
        + sum(sum(CASE op WHEN 1 THEN 1 ELSE -1 END)) OVER (PARTITION BY c1 ORDER BY number)
        AS held
    FROM pg_temp.cdcd_stage_fbee884374f9fac6 s
    GROUP BY c1, number) commits;
WITH ranked AS (
    SELECT ctid AS place, op, row_number() OVER (PARTITION BY c1 ORDER BY number DESC, op) AS rank
    FROM pg_temp.cdcd_stage_fbee884374f9fac6),
overtaken AS (
    DELETE FROM pg_temp.cdcd_stage_fbee884374f9fac6 WHERE ctid = ANY (ARRAY(SELECT place FROM ranked WHERE rank > 1)))
SELECT count(*) FILTER (WHERE op = 1), count(*) FILTER (WHERE op = 2)
FROM ranked
WHERE rank = 1;

-- A cascade
INSERT INTO pg_temp.cdcd_patches
SELECT 0,
    ARRAY[min(s.c2::text) FILTER (WHERE op = 3)]::text[],
    ARRAY[min(s.c2::text) FILTER (WHERE op = 4)]::text[]
FROM pg_temp.cdcd_stage_fbee884374f9fac6 s
GROUP BY number;
INSERT INTO pg_temp.cdcd_patches
SELECT DISTINCT 1, ARRAY[o."name"::text], ARRAY[p.becomes[1]::text::text]
FROM pg_temp.cdcd_patches p
JOIN "app"."users_his" o ON o."name" BETWEEN p.was[1]::text AND p.was[1]::text
WHERE p.pass = 0
    AND ARRAY[o."name"::text] <> ARRAY[p.becomes[1]::text::text];
INSERT INTO pg_temp.cdcd_stage_fbee884374f9fac6 (c1, raw_values, op)
SELECT o."id"::integer, NULL, 2
FROM pg_temp.cdcd_patches p
JOIN "app"."users_his" o ON o."name" BETWEEN p.was[1]::text AND p.was[1]::text
WHERE p.pass = 0;
INSERT INTO pg_temp.cdcd_stage_fbee884374f9fac6 (c1, c2, c3, raw_values, op)
SELECT o."id"::integer, p.becomes[1]::text::text, o."balance"::integer, nullif(o.raw_values - ARRAY[E'name'], jsonb_build_object()), 0
FROM pg_temp.cdcd_patches p
JOIN "app"."users_his" o ON o."name" BETWEEN p.was[1]::text AND p.was[1]::text
WHERE p.pass = 0;

-- A snapshot
CREATE TABLE cdcd.t1_read (c1 integer, c2 text, c3 integer, raw_values jsonb);
ALTER TABLE cdcd.t1_read REPLICA IDENTITY FULL;
CREATE TABLE cdcd.t1_read_undo (c1 integer, c2 text, c3 integer, raw_values jsonb, op smallint, number bigint, seq bigserial);
COPY cdcd.t1_read (c1, c2, c3, raw_values);
COPY cdcd.t1_read_undo (c1, c2, c3, raw_values, op, number);
ANALYZE cdcd.t1_read_undo (c1);
WITH gone AS (DELETE FROM cdcd.t1_read s USING cdcd.t1_read_undo u WHERE s.c1 = u.c1 RETURNING 1)
SELECT count(*), 0 FROM gone;
INSERT INTO cdcd.t1_read (c1, c2, c3, raw_values)
SELECT c1, c2, c3, raw_values
FROM (SELECT DISTINCT ON (c1) * FROM cdcd.t1_read_undo ORDER BY c1, seq) first
WHERE op <> 2;
DELETE FROM cdcd.t1_read s WHERE NOT true;

-- New minus old
SELECT FROM cdcd.t1_read GROUP BY c1 HAVING count(*) > 1 LIMIT 1;
CREATE INDEX ON cdcd.t1_read (c1);
ANALYZE cdcd.t1_read (c1);
INSERT INTO pg_temp.cdcd_stage_fbee884374f9fac6 (c1, c2, c3, raw_values, op)
SELECT c1, c2, c3, raw_values, 0
FROM cdcd.t1_read s
WHERE NOT EXISTS (SELECT FROM "app"."users_his" o WHERE o."id" = s.c1 AND NOT (o."balance" IS DISTINCT FROM s.c3 OR o."name" IS DISTINCT FROM s.c2 OR o.raw_values IS DISTINCT FROM s.raw_values));
SELECT FROM pg_temp.cdcd_stage_fbee884374f9fac6 s WHERE NOT EXISTS (SELECT FROM "app"."users_his" o WHERE o."id" = s.c1 OFFSET 0) LIMIT 1;

-- Verify
WITH found AS (
    SELECT CASE WHEN o."id" IS NULL THEN 'missing' WHEN s.c1 IS NULL THEN 'extra'
                ELSE 'different' END AS kind,
        concat_ws(', ', coalesce(o."id", s.c1)) AS key,
        coalesce(md5((o.*)::text), '') AS version
    FROM "app"."users_his" o
    FULL JOIN cdcd.t1_read s ON o."id" = s.c1
    WHERE o."id" IS NULL OR s.c1 IS NULL OR (o."balance" IS DISTINCT FROM s.c3 OR o."name" IS DISTINCT FROM s.c2 OR o.raw_values IS DISTINCT FROM s.raw_values)),
numbered AS (
    SELECT *, count(*) OVER (PARTITION BY kind) AS total, row_number() OVER (PARTITION BY kind ORDER BY key) AS n
    FROM found)
SELECT kind, key, version, total FROM numbered WHERE n <= 100 ORDER BY kind, key;

-- The table
CREATE TABLE "app"."users_his" (
    "id" integer,
    "name" text,
    "balance" integer,
    raw_values jsonb
) WITH (fillfactor = 75);
ALTER TABLE "app"."users_his" REPLICA IDENTITY FULL;
CREATE UNIQUE INDEX cdcd_t1_0 ON "app"."users_his" ("id");
DROP INDEX IF EXISTS cdcd.t1_202603_key;
CREATE INDEX t1_202603_key ON cdcd.t1_202603 ("id");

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
ALTER TABLE "app"."users_his" RENAME "cdcd 2" TO "title";

-- A widened, a replaced and a new column
SELECT format('GRANT %s%s ON %s TO %s%s', privilege_type, list, oid::regclass,
    CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
    CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
FROM (
    SELECT oid, '' AS list, relacl AS acl FROM pg_class
    UNION ALL
    SELECT attrelid, format(' (%I)', attname), attacl FROM pg_attribute) rights, aclexplode(acl)
WHERE oid IN (E'"app"."users_current"'::regclass, E'"app"."users_recent"'::regclass);
ALTER TABLE "app"."users_his" DROP "name";
ALTER TABLE "app"."users_his" ADD "name" bytea;
ALTER TABLE "app"."users_his" ALTER "name" DROP DEFAULT;
ALTER TABLE "app"."users_his" ADD "note" text DEFAULT E'it''s new';
ALTER TABLE "app"."users_his" ALTER "note" DROP DEFAULT;
SELECT FROM pg_temp.cdcd_stage_b142f32d8cab75c5 s WHERE s.c1::integer::bigint <> s.c1 LIMIT 1;
ALTER TABLE "app"."users_his"
    ALTER "id" TYPE bigint USING "id"::bigint;
