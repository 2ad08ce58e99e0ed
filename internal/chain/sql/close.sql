-- Close old: the versions of rows that are gone.
--
-- This statement and the first in open.sql return four counts of the open versions that they touched: all, those
-- that moved to a closed partition, and those whose key the source says that it held, and did not hold, before.

{{define "close"}}
-- The version leaves the open partition,
WITH gone AS (
    DELETE FROM {{.Open}} o
    {{- template "rows that end" .}}
    RETURNING {{template "what the source held" .}} AS "cdcd key before", o.*),
-- and enters its month's with an end. One that began in this very period was never valid, and just goes.
closed AS (
    INSERT INTO {{.ClosedMonth}} ({{.Stored}}, {{.ValidFrom}}, {{.ValidTo}}, {{.IsCurrent}})
    SELECT {{.Stored}}, {{.ValidFrom}}, {{.ClosingEnd}}, false
    FROM gone
    WHERE {{.ValidFrom}} < {{.Period}})
SELECT count(*), count(*) FILTER (WHERE {{.ValidFrom}} < {{.Period}}), {{template "count keys held before"}}
FROM gone;
{{end}}

-- Without any of these conditions, all rows end.
{{define "rows that end"}}
    {{- if .Deleted}}
    -- The stream has deleted the key.
    USING {{.Stage}} s
    WHERE s.op = {{OpDelete}} AND {{.LookUp "o"}}
    {{- else if .NotIn}}
    -- Old minus new: a snapshot lacks the row, or has it with other values.
    WHERE NOT EXISTS (SELECT FROM {{.NotIn}} s WHERE {{.SameKey "o" "s"}} AND NOT {{.Differ "o" "s"}})
        {{- if .Shard}} AND {{.InShard "o" .Shard}}{{end}}
    {{- else if .Surplus}}
    -- The key has changed, and only the old one told the row from another.
    USING {{.Open}} other
    WHERE {{.SameKey "other" "o"}} AND other.ctid < o.ctid
    {{- else if .Shard}}
    WHERE {{.InShard "o" .Shard}}
    {{- end}}
{{- end}}

{{define "what the source held"}}{{if .Deleted}}s.number{{else}}{{KeyUnknown}}{{end}}{{end}}

{{define "count keys held before" -}}
count(*) FILTER (WHERE "cdcd key before" = {{KeyPresent}}), count(*) FILTER (WHERE "cdcd key before" = {{KeyAbsent}})
{{- end}}
