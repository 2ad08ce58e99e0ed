-- Changes
INSERT INTO cdcd.t1_202603 ("id", "name", "balance", raw_values, "op", "committed_at", "change_no")
SELECT s.c1, s.c2, s.c3, s.raw_values,
    CASE op WHEN 0 THEN 'update' WHEN 1 THEN 'insert' WHEN 2 THEN 'delete'
            ELSE 'truncate' END,
    to_timestamp(0) + (number || ' microseconds')::interval,
    0 + row_number() OVER (ORDER BY seq)
FROM pg_temp.cdcd_stage_fbc2b4eff71f6aef s
WHERE op NOT IN (0, 1, 2) OR EXISTS (SELECT FROM (SELECT s.c1 AS "id", s.c2 AS "name", s.c3 AS "balance") source WHERE (id > 0
));

-- First load
INSERT INTO cdcd.t1_202603 ("id", "name", "balance", raw_values, "op", "committed_at", "change_no")
SELECT s.c1, s.c2, s.c3, s.raw_values, 'load', '2026-02-28 16:00:00+00'::timestamptz,
    0 + row_number() OVER ()
FROM snapshot s;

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
CREATE INDEX t1_202603_key ON cdcd.t1_202603 ("id");

-- The table
CREATE TABLE "app"."users_his" (
    "id" integer,
    "name" text,
    "balance" integer,
    "op" text NOT NULL,
    "committed_at" timestamptz NOT NULL,
    "change_no" bigint NOT NULL,
    raw_values jsonb
) PARTITION BY RANGE ("committed_at");
ALTER TABLE "app"."users_his" REPLICA IDENTITY FULL;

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
ALTER TABLE "app"."users_his" RENAME "name" TO "cdcd 2";
ALTER TABLE "app"."users_his" RENAME "cdcd 2" TO "name_until_20260301";
ALTER TABLE "app"."users_his" ADD "name" bytea;
ALTER TABLE "app"."users_his" ALTER "name" DROP DEFAULT;
ALTER TABLE "app"."users_his" ADD "note" text DEFAULT E'it''s new';
ALTER TABLE "app"."users_his" ALTER "note" DROP DEFAULT;
SELECT FROM pg_temp.cdcd_stage_0e6a3c6d31f9024f s WHERE s.c1::integer::bigint <> s.c1 LIMIT 1;
ALTER TABLE "app"."users_his"
    ALTER "id" TYPE bigint USING "id"::bigint;
