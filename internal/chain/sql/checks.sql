-- What verify and show ask of a history.

{{define "find differences"}}
-- Pair each present row with the source's, and keep the pairs that disagree.
WITH found AS (
    SELECT CASE WHEN {{.HistoryKey}} IS NULL THEN 'missing' WHEN {{.SourceKey}} IS NULL THEN 'extra'
                ELSE 'different' END AS kind,
        concat_ws(', ', {{.EitherKey}}) AS key,
        coalesce(md5((o.*)::text), '') AS version
    FROM {{.OpenIn .Snapshot.Shard}} o
    FULL JOIN {{.Snapshot.Table}} s ON {{.SameKey "o" "s"}}
    WHERE {{.HistoryKey}} IS NULL OR {{.SourceKey}} IS NULL OR {{.Differ "o" "s"}}),
-- Count all of each kind, and return the first.
numbered AS (
    SELECT *, count(*) OVER (PARTITION BY kind) AS total, row_number() OVER (PARTITION BY kind ORDER BY key) AS n
    FROM found)
SELECT kind, key, version, total FROM numbered WHERE n <= {{.Limit}} ORDER BY kind, key;
{{end}}

{{define "find faults"}}
-- A chain of one sound open version needs no closer look.
WITH suspects AS (
    SELECT {{.Key}}
    FROM {{.Table}}
    GROUP BY {{.Key}}
    HAVING count(*) > 1
        OR NOT bool_and({{.IsCurrent}} AND {{.ValidFrom}} < {{.ValidTo}} AND {{.ValidTo}} >= {{.OpenEnd}})),
-- Set each version of the others beside those before it.
chain AS (
    SELECT {{.Key}}, {{.ValidFrom}} AS "cdcd began", {{.ExclusiveEnd "h"}} AS "cdcd ended",
        {{.ValidTo}} >= {{.OpenEnd}} AS "cdcd open", {{.IsCurrent}} AS "cdcd flagged",
        max({{.ExclusiveEnd "h"}}) OVER w AS "cdcd previous",
        bool_or({{.ValidTo}} >= {{.OpenEnd}}) OVER w AS "cdcd was open",
        "cdcd content" *= lag("cdcd content") OVER w AS "cdcd same"
    FROM {{.Table}} h
    JOIN suspects USING ({{.Key}}),
    LATERAL (SELECT ROW({{.Content.Of "h"}}) AS "cdcd content") d
    {{- if .History.KeyedFrom}}
    -- Versions from before a change of key belong to other chains.
    WHERE {{.EndsAfter "h" (.EndOfDay (print (text .History.KeyedFrom) "::date"))}}
    {{- end}}
    WINDOW w AS (
        PARTITION BY {{.Key}} ORDER BY {{.ValidFrom}}, {{.ValidTo}} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))
SELECT "cdcd fault", count(*), min(concat_ws(', ', {{.Key}}))
FROM chain,
LATERAL (SELECT CASE
    WHEN "cdcd began" >= "cdcd ended" THEN 'empty versions'
    WHEN "cdcd open" AND "cdcd was open" THEN 'two open versions'
    WHEN "cdcd began" < "cdcd previous" THEN 'overlapping versions'
    WHEN "cdcd flagged" <> "cdcd open" THEN 'wrong current flags'
    WHEN "cdcd began" = "cdcd previous" AND "cdcd same"
        {{- if and .VersionID .History.Imported}}
        -- An import never merges two surrogate keys.
        AND "cdcd began" > {{.EndOfDay (print (text .History.LiveFrom) "::date")}}
        {{- end}}
        THEN 'equal neighbours' END AS "cdcd fault") f
WHERE "cdcd fault" IS NOT NULL
GROUP BY 1
ORDER BY 1;
{{end}}

{{define "chain of a key"}}
SELECT {{.ValidFrom}}, {{.ValidTo}}{{range .History.Columns}}, {{name .Name}}{{end}}
FROM {{.Table}}
WHERE {{.HasKey}}
ORDER BY {{with .ShardColumn}}min({{$.ValidFrom}}) OVER (PARTITION BY {{.}}), {{.}}, {{end}}1;
{{end}}

-- That is no fault, but where shards should not share keys, it shows a resharding that counts rows twice.
{{define "count keys in several shards"}}
SELECT count(*), min(key)
FROM (
    SELECT concat_ws(', ', {{.SourceKey}}) AS key FROM {{.Open}} GROUP BY {{.SourceKey}} HAVING count(*) > 1) shared;
{{end}}

{{define "count all rows by day"}}
CREATE TEMPORARY TABLE pg_temp.spans ON COMMIT DROP AS
SELECT {{if .History.Versioned -}}
    {{.DayOf .ValidFrom}} AS began, {{.DayOf (.ExclusiveEnd "h")}}
    {{- else if .History.Appends -}}
    ({{name .History.CommittedAt}} AT TIME ZONE {{text .History.Schema.Options.Zone}})::date AS began, NULL::date
    {{- else -}}
    {{text .History.LiveFrom}}::date AS began, NULL::date
    {{- end}} AS ended, count(*) AS versions
FROM {{.Table}} h
GROUP BY 1, 2;
{{end}}
