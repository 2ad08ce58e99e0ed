-- Old rows gather in pg_temp.given. Those of a zipper table have bounds, and those of a file a line number.

{{define "create input"}}
CREATE TEMPORARY TABLE pg_temp.given ON COMMIT DROP AS
SELECT {{.Stored}}, {{.ValidFrom}} AS "cdcd from", {{.ValidFrom}} AS "cdcd until", 0::bigint AS "cdcd line"
FROM {{.Table}}
LIMIT 0;
{{- with .Shard}}
ALTER TABLE pg_temp.given ALTER {{$.ShardColumn}} SET DEFAULT {{text .}};
{{- end}}
{{end}}

{{define "list shards of input"}}SELECT DISTINCT {{.ShardColumn}} FROM pg_temp.given;{{end}}

{{define "count present rows of input's shard"}}SELECT count(*) FROM {{.OpenIn .Shard}} o;{{end}}

{{define "copy input"}}COPY pg_temp.given ({{.GivenColumns}}, raw_values, "cdcd line") FROM STDIN;{{end}}

-- A day column may be a date, or text or a number such as 20240131.
{{define "as date"}}{{name .}}::text::date{{end}}

{{define "list days"}}
SELECT coalesce({{template "as date" .DayColumn}}::text, ''), array_agg(coalesce({{name .DayColumn}}::text, ''))
FROM (SELECT DISTINCT {{name .DayColumn}} FROM {{.From}}) days
GROUP BY 1
ORDER BY 1;
{{end}}

{{define "select input"}}
INSERT INTO pg_temp.given ({{.GivenColumns}})
SELECT {{.Row}} FROM {{.From}} WHERE {{name .DayColumn}} IN ({{.Days}});
{{end}}

-- The index finds a repeated key faster than a query, and serves the comparison with the history too.
{{define "index input"}}CREATE UNIQUE INDEX ON pg_temp.given ({{.Key}});{{end}}

{{define "find null key in input"}}SELECT FROM pg_temp.given WHERE {{.NullKey}} LIMIT 1;{{end}}

{{define "find bad key in input"}}
SELECT concat_ws(', ', {{.Key}}), count(*), coalesce(min("cdcd line"), 0), coalesce(max("cdcd line"), 0)
FROM pg_temp.given
GROUP BY {{.Key}}
HAVING count(*) > 1 OR {{.NullKey}}
ORDER BY 4
LIMIT 1;
{{end}}

{{define "count shared keys"}}
SELECT count(*), count(n.ctid)
FROM {{.Table}} o
LEFT JOIN pg_temp.given n ON {{.SameKey "n" "o"}}
WHERE {{.ValidAt "o" .Period}}{{.InScope}};
{{end}}

{{define "carry over"}}
INSERT INTO pg_temp.given ({{.Content}})
SELECT {{.Content}}
FROM {{.Table}} o
WHERE o.{{.ValidFrom}} < {{.Period}} AND {{.ExclusiveEnd "o"}} >= {{.Period}}{{.InScope}}
    AND NOT EXISTS (SELECT FROM pg_temp.given n WHERE {{.SameKey "n" "o"}});
{{end}}

{{define "cut input to slice"}}DELETE FROM pg_temp.given s WHERE NOT {{.}};{{end}}

-- Zipper tables mark their open versions with NULL, or with some date from this one on.
{{define "far future"}}'2099-01-01'{{end}}

-- A bound may be a date or a timestamp, and either may be text. Its day is in the history's time zone.
{{define "as instant"}}{{name .}}::text::timestamptz{{end}}

-- Bounds are put in order by their moments. A change of the clocks must not upset that, so one with an offset is taken
-- in UTC, and any other as it is written.
{{define "as moment" -}}
CASE WHEN {{name .}}::text ~ ':[0-9.]+ ?(Z|[+-][0-9:]+)$' THEN {{template "as instant" .}} AT TIME ZONE 'UTC'
    ELSE {{name .}}::text::timestamp END
{{- end}}

-- While a zipper table is checked, each version also has its bounds as moments, and the day of the second after it.
{{define "select zipper"}}
ALTER TABLE pg_temp.given ADD "cdcd began" timestamp, ADD "cdcd ended" timestamp, ADD "cdcd after" date;

INSERT INTO pg_temp.given ({{.GivenColumns}}, "cdcd from", "cdcd until", "cdcd began", "cdcd ended", "cdcd after")
SELECT {{.Row}},
    {{template "as instant" .FromColumn}}::date,
    coalesce({{template "as instant" .ToColumn}}::date, '9999-12-31'),
    {{template "as moment" .FromColumn}},
    coalesce({{template "as moment" .ToColumn}}, '9999-12-31'),
    ({{template "as instant" .ToColumn}} + interval '1 second')::date
FROM {{.From}};
{{end}}

{{define "chain order"}}PARTITION BY {{.Key}} ORDER BY "cdcd began", "cdcd ended"{{end}}

-- Each version with its key as text, and the end of the one before it.
{{define "zipper chains" -}}
(SELECT *, concat_ws(', ', {{.Key}}) AS "cdcd key",
        lag("cdcd until") OVER w AS "cdcd previous", lag("cdcd ended") OVER w AS "cdcd previous ended",
        lag("cdcd from") OVER w AS "cdcd previous from"
    FROM pg_temp.given
    WINDOW w AS ({{template "chain order" .}})) chain
{{- end}}

-- A version that begins within a second after the last one's end shows closed intervals of moments.
{{define "count joints"}}
SELECT count(*) FILTER (WHERE "cdcd from" = "cdcd previous" AND NOT "cdcd tick"),
    count(*) FILTER (WHERE "cdcd from" = "cdcd previous" + 1 OR "cdcd tick"),
    count(*) FILTER (WHERE "cdcd from" = "cdcd previous" AND "cdcd tick"),
    count(*) FILTER (WHERE "cdcd until" < {{template "far future"}}),
    count(*)
FROM {{template "zipper chains" .}},
LATERAL (SELECT "cdcd began" > "cdcd previous ended"
    AND "cdcd began" <= "cdcd previous ended" + interval '1 second' AS "cdcd tick") t;
{{end}}

{{define "make zipper half-open"}}
UPDATE pg_temp.given SET "cdcd until" = "cdcd until" + 1 WHERE "cdcd until" < {{template "far future"}};
{{end}}

-- A version lasts to the end of a day only if it includes that day's last second, and no other begins in that.
{{define "make moments half-open"}}
UPDATE pg_temp.given g
SET "cdcd until" = greatest("cdcd until", least("cdcd after", "cdcd next")),
    "cdcd ended" = "cdcd ended" + interval '1 microsecond'
FROM (SELECT ctid AS "cdcd row", lead("cdcd from") OVER ({{template "chain order" .}}) AS "cdcd next"
    FROM pg_temp.given) n
WHERE g.ctid = "cdcd row" AND "cdcd until" < {{template "far future"}};
{{end}}

-- A version that begins and ends within one day is sound. It is no day's last state, so fitting leaves it out.
{{define "find faults in zipper"}}
SELECT fault, count(*), min("cdcd key")
FROM {{template "zipper chains" .}},
LATERAL (SELECT CASE
    WHEN "cdcd from" IS NULL OR {{.NullKey}} THEN 'NULL keys or beginnings'
    WHEN ("cdcd from", "cdcd began") >= ("cdcd until", "cdcd ended") THEN 'empty versions'
    WHEN "cdcd previous" >= {{template "far future"}} AND "cdcd until" >= {{template "far future"}}
        THEN 'two open versions'
    WHEN "cdcd from" < "cdcd previous" THEN 'overlapping versions'
    -- Days cannot show that such a version overlaps another.
    WHEN ("cdcd from" = "cdcd until" OR "cdcd previous from" = "cdcd previous") AND "cdcd began" < "cdcd previous ended"
        THEN 'overlapping versions' END AS fault) f
WHERE fault IS NOT NULL
GROUP BY 1
ORDER BY 1;
{{end}}

{{define "fit zipper"}}
ALTER TABLE pg_temp.given DROP "cdcd began", DROP "cdcd ended", DROP "cdcd after";

WITH old AS (DELETE FROM pg_temp.given RETURNING *),
-- Round the bounds to the history's grain, and cut the versions off where the live history begins.
grained AS (
    SELECT {{.Content}},
        date_trunc({{text .Calendar.Grain}}, "cdcd from")::date AS "cdcd a",
        date_trunc({{text .Calendar.Grain}}, least("cdcd until", {{text .History.LiveFrom}}))::date AS "cdcd b"
    FROM old),
-- Leave out those that are now empty, and mark those that do not just continue the one before.
marked AS (
    SELECT *,
        ("cdcd a" = lag("cdcd b") OVER w AND ROW({{.Content}})::text = lag(ROW({{.Content}})::text) OVER w) IS NOT TRUE
            AS "cdcd new"
    FROM grained
    WHERE "cdcd a" < "cdcd b"
    WINDOW w AS (PARTITION BY {{.Key}} ORDER BY "cdcd a")),
-- Each mark begins a run of equal neighbours, which becomes one version.
runs AS (
    SELECT *, count(*) FILTER (WHERE "cdcd new") OVER (PARTITION BY {{.Key}} ORDER BY "cdcd a") AS "cdcd run"
    FROM marked),
ends AS (
    SELECT *, max("cdcd b") OVER (PARTITION BY {{.Key}}, "cdcd run") AS "cdcd end" FROM runs)
INSERT INTO pg_temp.given ({{.Content}}, "cdcd from", "cdcd until")
SELECT {{.Content}}, "cdcd a", "cdcd end" FROM ends WHERE "cdcd new";

SELECT min("cdcd from") FROM pg_temp.given UNION SELECT "cdcd until" FROM pg_temp.given ORDER BY 1;
{{end}}
